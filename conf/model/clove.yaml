defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.baselines.CLoVE
penalty_weight: ${oc.select:data.model_defaults.clove_weight,1.0}
kernel_width: 0.4
root: false

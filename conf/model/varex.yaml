defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.baselines.VaREx
penalty_weight: ${oc.select:data.model_defaults.varex_weight,1.0}
root: false

defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.baselines.Sufficient
penalty_weight: 1.0
kernel_width: 0.5

defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.methods.coral.CORAL
penalty_weight: 1.0

defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.methods.eqrm.EQRM
penalty_weight: 1.0  # 1: the quantile itself
weighting: environments
quantile: 0.75

defaults:
  - /shared/neural@_here_
  - _self_
_target_: ood.models.neural.baselines.ERM
variance: null   # null: that of the training residuals
weighting: rows  # or environments

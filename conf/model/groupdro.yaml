defaults:
  - /shared/neural@_here_
  - _self_
_target_: ood.models.neural.baselines.GroupDRO
variance: null  # null: that of the training residuals
step_size: 0.01

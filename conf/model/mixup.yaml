defaults:
  - /shared/neural@_here_
  - _self_
_target_: ood.models.neural.methods.mixup.Mixup
variance: null  # null: that of the training residuals
alpha: 0.2

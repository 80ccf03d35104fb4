defaults:
  - /shared/neural@_here_
  - _self_
_target_: ood.models.neural.methods.arm.ARM
variance: null   # null: that of the training residuals
weighting: rows  # or environments
context_size: 8
adapter_size: 32

defaults:
  - /shared/penalized@_here_
  - _self_
_target_: ood.models.neural.methods.fishr.Fishr
penalty_weight: 1.0  # DomainBed's 1,000 needs a warm-up
ema: 0.95

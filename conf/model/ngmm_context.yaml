defaults:
  - ngmm
  - _self_
_target_: ood.models.neural.context.NGMMContext
known_sites: true

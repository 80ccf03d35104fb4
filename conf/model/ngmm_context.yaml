defaults:
  - ngmm
  - _self_
_target_: ood.models.neural.context.NGMMContext
known_sites: true
context: true  # the rows that are predicted together inform their site's effects; false: each row stands alone

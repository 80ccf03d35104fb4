defaults:
  - standard
  - _self_
_target_: ood.evaluation.decomposition.Decomposition

defaults:
  - xgboost
  - _self_
_target_: ood.models.trees.mixed_xgboost.MixedXGBoost
context: false     # true: the rows that are predicted together inform their site's intercept
known_sites: true  # rows of a training site are predicted with its posterior

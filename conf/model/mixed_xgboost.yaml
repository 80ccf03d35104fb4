defaults:
  - xgboost
  - _self_
_target_: ood.models.trees.mixed_xgboost.MixedXGBoost
context: true      # the intercept's prior mean depends on the site's unlabelled rows
known_sites: true  # rows of a training site are predicted with its posterior

defaults:
  - /shared/booster@_here_
  - _self_
_target_: ood.models.trees.catboost.CatBoost
l2_leaf_reg: 3.0
search_space:  # that of the boosting paper's scripts
  n_estimators: [50, 100, 150, 175]
  max_depth: [4, 6, 8]
  learning_rate: [0.01, 0.05, 0.1]
  l2_leaf_reg: [1, 3, 5]

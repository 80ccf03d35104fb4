defaults:
  - /shared/booster@_here_
  - _self_
_target_: ood.models.trees.xgboost.XGBoost
subsample: 1.0
colsample_bytree: 1.0
reg_lambda: 1.0
min_child_weight: 1.0
lean: false  # true: faster on many indicator columns, and no training curve
search_space:  # that of the boosting paper's scripts
  n_estimators: [50, 100, 200]
  max_depth: [3, 4, 6]
  learning_rate: [0.01, 0.05, 0.1]
  subsample: [0.6, 0.8, 1.0]
  colsample_bytree: [0.6, 0.8, 1.0]

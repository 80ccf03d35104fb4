title: Error on California Housing (boosting paper, Table 1)

sweep:
  - data=california
  - data.val_fraction=0  # the paper trains on all 16,927 rows outside the test set
  - data.test_id_fraction=0
profiles:
  paper: [seed=range(5)]
  quick: [seed=range(3)]
methods:
  XGBoost: [model=xgboost, "model.search_trials=${by_profile:100,6}"]
  CatBoost: [model=catboost, "model.search_trials=${by_profile:100,6}"]
  XGBoost, authors' folds: [model=xgboost, "model.search_trials=${by_profile:100,6}", model.search_shuffle=false]
  CatBoost, authors' folds: [model=catboost, "model.search_trials=${by_profile:100,6}", model.search_shuffle=false]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - >-
    Each seed draws its own split and searches ${by_profile:100,6} settings per booster by 3-fold
    cross-validation on the training rows; the authors search 100. Their folds are consecutive rows of a
    file sorted by place, and ours are shuffled.
report:
  _target_: ood.reports.comparison.MethodComparison
  metric: mse
  reported:  # mean and standard deviation in Table 1
    XGBoost, authors' folds: [0.31, 0.00]
    CatBoost, authors' folds: [0.29, 0.00]

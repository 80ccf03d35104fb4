# The methods of Table 1 and Figure 4 of the boosting paper, which share their fits.
methods:
  XGBoost: [model=xgboost, "model.search_trials=${by_profile:100,6}", model.search_shuffle=false]
  CatBoost: [model=catboost, "model.search_trials=${by_profile:100,6}", model.search_shuffle=false]
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1]
  Shuffled labels: [model=xgboost, model.shuffle_labels=true, "model.n_estimators=${by_profile:200,50}"]
  Random trees: [model=random_trees, "model.n_estimators=${by_profile:200,50}"]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - >-
    Each seed draws its own split and searches ${by_profile:100,6} settings per booster on the authors' unshuffled
    folds. The environments are the test rows' quintiles of a confounder that contains the target. Linear's
    representation is the raw features.

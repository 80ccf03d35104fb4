# The methods of Table 1 and Figure 5 of the boosting paper, which share their fits.
methods:
  XGBoost:
    - model=xgboost
    - model.max_bins=32
    - model.search_trials=${by_profile:12,2}
    - model.search_seed=0
    - model.search_metric=error
    - model.search_space.n_estimators=${by_profile:[50,100,150],[10,20]}
  CatBoost:
    - model=catboost
    - model.max_bins=32
    - model.search_trials=${by_profile:12,2}
    - model.search_seed=0
    - model.search_metric=error
    - "model.search_space={n_estimators:${by_profile:[400,500,600],[30,60]},max_depth:[4,6],learning_rate:[0.05,0.1]}"
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1]
  Shuffled labels: [model=xgboost, model.shuffle_labels=true, model.max_bins=32, "model.n_estimators=${by_profile:50,10}"]
  Random trees: [model=random_trees]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - >-
    The search is cut: ${by_profile:12,2} settings per booster, searched once on one fixed split and refitted for each
    seed, with 32 bins per feature. The authors search 100 for XGBoost and 27 for CatBoost, with about 255 bins; our
    CatBoost grid leaves out depth 8 and rate 0.01.
  - >-
    The environments are the test rows' quintiles of a confounder that contains the label. The stump is one per class.
    Linear's representation is the raw features.

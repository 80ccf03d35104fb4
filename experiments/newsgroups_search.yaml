title: 20 Newsgroups with the authors' whole search (boosting paper, Table 1)
needs: about two days of one core

sweep:
  - data=newsgroups
  - data.val_fraction=0
  - data.test_id_fraction=0
  - data.split_seed=0
profiles:
  paper: [seed=range(5)]
  quick: [seed=0]
methods:
  XGBoost:
    - model=xgboost
    - model.search_trials=${by_profile:100,1}
    - model.search_seed=0
    - model.search_metric=error
    - model.search_space.n_estimators=${by_profile:[50,100,150],[5]}
  CatBoost:
    - model=catboost
    - model.search_trials=${by_profile:27,1}
    - model.search_seed=0
    - model.search_metric=error
    - "model.search_space={n_estimators:${by_profile:[400,500,600],[5]},max_depth:[4,6,8],learning_rate:[0.01,0.05,0.1]}"
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - ${by_profile:100,1} settings of XGBoost and ${by_profile:27,1} of CatBoost, searched once and refitted for each seed.
report:
  _target_: ood.reports.comparison.MethodComparison
  metric: accuracy
  reported:
    XGBoost: [0.6235, 0.004]
    CatBoost: [0.6261, 0.00]

# The grid of Figures C1 to C4 of the boosting paper, and its controls.
methods:
  CatBoost:
    - model=catboost
    - model.n_estimators=${by_profile:'10,20,30,40','10,40'}
    - model.max_depth=${by_profile:'1,2,3,4,5','1,5'}
    - model.learning_rate=0.5
  XGBoost:
    - model=xgboost
    - model.n_estimators=${by_profile:'10,20,30,40','10,40'}
    - model.max_depth=${by_profile:'1,2,3,4,5','1,5'}
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1]
  Shuffled labels: [model=catboost, model.shuffle_labels=true, model.learning_rate=0.5]
  Random trees: [model=random_trees]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - >-
    Shuffled labels and random trees have 40 trees of depth 5. Linear's representation is the raw feature. Every model
    gets the same data; the authors' XGBoost script draws wider environments.

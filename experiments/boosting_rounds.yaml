title: Rounds to sufficiency, measured and bounded (boosting paper, §5 and Appendix B)

sweep:
  - data=confounded
  - eval=rounds
profiles:
  paper: [seed=range(10)]
  quick: [seed=0]
methods:
  XGBoost: [model=xgboost, model.max_depth=1, "model.n_estimators=${by_profile:60,30}"]
  CatBoost: [model=catboost, model.max_depth=1, "model.n_estimators=${by_profile:60,30}"]
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1]
  Shuffled labels: [model=xgboost, model.max_depth=1, "model.n_estimators=${by_profile:60,30}", model.shuffle_labels=true]
  Random trees: [model=random_trees, model.max_depth=1, "model.n_estimators=${by_profile:60,30}"]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - The first simulation, with ${by_profile:60,30} trees of depth 1 at rate 0.3. One deep tree can meet both goals.
pooled_rows: true
report:
  _target_: ood.reports.boosting.round_bounds.RoundBounds

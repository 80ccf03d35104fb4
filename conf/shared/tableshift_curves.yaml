# Figures C6 to C8 of the boosting paper, but for the task.
sweep:
  - data=tableshift
  - eval=information
  - eval.splits=[test_id,test_ood]
  - eval.terms=false
  - eval.permutations=19
  - eval.rounds=${by_profile:[0,1,2,5,10,20,50,100,200],[0,2,10,50]}
methods:
  XGBoost: [model=xgboost, model.subsample=0.8, model.colsample_bytree=0.8]
  CatBoost: [model=catboost]
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1, "eval.rounds=[]"]
  Shuffled labels: [model=xgboost, model.shuffle_labels=true, model.n_estimators=50, "eval.rounds=[]"]
  Random trees: [model=random_trees, model.n_estimators=50]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - >-
    The boosters have ${by_profile:200,50} trees of depth 6 at rate 0.1, untuned; the paper gives no settings. The splits
    are TableShift's, so a seed changes only the fit. No model sees the environment.
report:
  _target_: ood.reports.boosting.tree_curves.TreeCurves

title: XGBoost under a growing shift (boosting paper, Figure C5, left)

sweep:
  - data=confounded
  - eval.extra_metrics=[confounder_support]
profiles:
  paper: ["data.shift=0.2,1,2,5,10", seed=range(10)]
  quick: ["data.shift=0.2,2,10", seed=0]
methods:
  40 trees, depth 5, 500 rows: [model=xgboost, data.rows_per_environment=500]
  40 trees, depth 5, 50 rows: [model=xgboost, data.rows_per_environment=50]
  40 trees, depth 1, 500 rows: [model=xgboost, model.max_depth=1, data.rows_per_environment=500]
  10 trees, depth 5, 500 rows: [model=xgboost, model.n_estimators=10, data.rows_per_environment=500]
  Linear: [model=linear, data.rows_per_environment=500]
  Constant: [model=constant, data.rows_per_environment=500]

notes:
  - The paper gives neither the data nor the grid. This is its first simulation, with rows counted per environment.
pooled_rows: true
report:
  _target_: ood.reports.boosting.shift.ShiftCurves
  paper_methods:
    - 40 trees, depth 5, 500 rows
    - 40 trees, depth 5, 50 rows
    - 40 trees, depth 1, 500 rows
    - 10 trees, depth 5, 500 rows
  off_scale: [Constant]

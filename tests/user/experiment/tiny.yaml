title: A tiny comparison
sweep: [data=confounded, data.rows_per_environment=10, "seed=0,1"]
methods:
  Linear: [model=linear]
  Scripted: [model=scripted]
report:
  _target_: ood.reports.comparison.Comparison
  metric: mse
  reported: {Linear: [2.5, 0.1]}

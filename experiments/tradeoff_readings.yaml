defaults:
  - /shared/tradeoff_readings@_here_
  - _self_
title: Readings of the tradeoff simulation's protocol (environment-modeling paper, Figure 3)

sweep:
  - data=tradeoff
  - data.misspecified=false,true
profiles:  # within those of tradeoff_risk, whose runs are reused
  paper:
    - data.alpha=0,0.2,0.4,0.6,0.8,1
    - seed=range(30)
  quick:
    - data.alpha=0,0.5,1
    - seed=range(3)
methods:
  IRM, learning rate 0.001: [model=irm, model.learning_rate=0.001]

notes:
  - >-
    The paper does not say which rows share NGMM's intercept in a step: those of an environment in a shuffled batch,
    each row alone (Eq 8), or whole environments (Eq 17). Nor does it say which variance the baselines predict with,
    and it gives IRM two learning rates. These panels are ours.
pooled_rows: true
kept_scores: [test_ood/risk, test_ood/bayes_risk]
report:
  _target_: ood.reports.environment_modeling.tradeoff.TradeoffCurves
  log: true
  off_scale: [Constant]

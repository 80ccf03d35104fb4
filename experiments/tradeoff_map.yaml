defaults:
  - /shared/tradeoff_readings@_here_
  - _self_
title: Where each method wins in the tradeoff simulation, by noise scale and reading

sweep:
  - data=tradeoff
  - data.misspecified=false,true
  - data.alpha=0.6
profiles:
  paper: ["data.sigma_noise=0.3,0.6,1,2", seed=range(10)]
  quick: ["data.sigma_noise=0.3,1", seed=range(2)]
methods:
  IRM, fitted variance: [model=irm]
  VaREx, fitted variance: [model=varex]

notes:
  - At α = 0.6. The paper gives no noise scale; the other three standard deviations are 1.
pooled_rows: true
kept_scores: [test_ood/risk, test_ood/bayes_risk]
report:
  _target_: ood.reports.environment_modeling.readings.ReadingsMap
  off_scale: [Constant]

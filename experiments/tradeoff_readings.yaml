title: Readings of the tradeoff simulation's protocol (environment-modeling paper, Figure 3)

sweep:
  - data=tradeoff
  - data.misspecified=false,true
profiles:  # within those of tradeoff_risk, whose runs are reused
  paper:
    - data.alpha=0,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1
    - seed=range(10)
  quick:
    - data.alpha=0,0.5,1
    - seed=range(3)
methods:
  NGMM, shuffled batches: [model=ngmm]
  ERM, fitted variance: [model=erm]
  ERM, variance 1: [model=erm, model.variance=1]
  NGMM, whole environments: [model=ngmm, model.likelihood=environment]
  IRM, learning rate 0.001: [model=irm, model.learning_rate=0.001]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - >-
    The paper does not say how NGMM is batched or which variance ERM predicts with, and gives IRM two learning
    rates.
pooled_rows: true
report:
  _target_: ood.reports.environment_modeling.tradeoff.TradeoffCurves
  off_scale: [Constant]

title: Risk in the tradeoff simulation (environment-modeling paper, Figure 3)
needs: about 40 minutes of one core

sweep:
  - data=tradeoff
  - data.misspecified=false,true
profiles:
  paper:
    - data.alpha=0,0.2,0.4,0.6,0.8,1
    - seed=range(50)
  quick:
    - data.alpha=0,0.25,0.5,0.75,1
    - seed=range(3)
methods:
  NGMM: [model=ngmm]
  ERM: [model=erm]
  ERM, variance 1: [model=erm, model.variance=1]
  IRM: [model=irm]
  VaREx: [model=varex]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - >-
    ERM, IRM and VaREx predict with their training residual variance unless the name gives one; the paper does
    not say which it used. NGMM's integral has a closed form here, which takes the place of the paper's ODE.
pooled_rows: true
kept_scores: [test_ood/risk, test_ood/bayes_risk]
report:
  _target_: ood.reports.environment_modeling.tradeoff.TradeoffCurves
  paper_methods: [ERM, IRM, VaREx, NGMM]
  off_scale: [Constant]

title: The penalty search in the tradeoff simulation at α = 1 (environment-modeling paper, Appendix C.1)

sweep: [data=tradeoff, data.alpha=1]
profiles:
  paper: [seed=range(15)]
  quick: [seed=range(3)]
methods:
  IRM:
    - model=irm
    - &grid model.penalty_weight=${by_profile:'0.001,0.01,0.1,1,5,10,20,30,40,50,60,70,80,90,100','0.01,1,100'}
  VaREx: [model=varex, *grid]
  ERM: [model=erm]
  Linear: [model=linear]
  Constant: [model=constant]

pooled_rows: true
report:
  _target_: ood.reports.search.GridSearch
  metric: risk
  reported: {IRM: 0.01, VaREx: 0.01}
  off_scale: [Constant]

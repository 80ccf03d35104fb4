title: The penalty search on Colored MNIST, causal regime (environment-modeling paper, Appendix C.2)
needs: MNIST

sweep: [data=colored_mnist]
profiles:
  paper: [seed=range(10)]
  quick: [seed=range(3)]
methods:
  IRM:
    - model=irm
    - &grid model.penalty_weight=${by_profile:'0.001,0.01,0.1,1,5,10,20,30,40,50,60,70,80,90,100','0.1,20,30,100'}
  IRM, unbiased: [model=irm, model.estimator=split, *grid]
  VaREx: [model=varex, *grid]
  CLoVE: [model=clove, *grid]
  ERM: [model=erm]
  Linear: [model=linear]
  Constant: [model=constant]

report:
  _target_: ood.reports.search.GridSearch
  metric: accuracy
  reported: {IRM: 20, "IRM, unbiased": 20, VaREx: 100, CLoVE: 30}
  off_scale: [Constant]

title: The penalty search on Camelyon17 (environment-modeling paper, Appendix C.4)
needs: Camelyon17, a download of 10.7 GB, and a GPU or about 10 days of one core

sweep: [data=camelyon]
profiles:
  paper: [seed=range(3)]
  quick: [seed=0]
methods:
  IRM:
    - model=irm
    - &grid model.penalty_weight=${by_profile:'0.001,0.01,0.1,0.85,1,5,10,20,50,100,125,200','0.85,5,125'}
  VaREx: [model=varex, *grid]
  CLoVE: [model=clove, *grid]
  ERM: [model=erm]
  Constant: [model=constant]

notes:
  - The paper does not give this grid. Ours has its three results, which are not on the grid of its other searches.
report:
  _target_: ood.reports.search.GridSearch
  metric: accuracy
  reported: {IRM: 0.85, VaREx: 125, CLoVE: 5}
  off_scale: [Constant]

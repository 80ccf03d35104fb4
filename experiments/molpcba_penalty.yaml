title: The penalty search on MolPCBA, in the assay 686978 (environment-modeling paper, Appendix C.3)
needs: ogbg-molpcba, a download of about 40 MB, and about a day of one core

sweep: [data=molpcba]
profiles:
  paper: [seed=range(3)]
  quick: [seed=0]
methods:
  IRM:
    - model=irm
    - &grid model.penalty_weight=${by_profile:'0.001,0.01,0.1,1,5,10,20,30,40,50,60,70,80,90,100','0.1,10'}
  VaREx: [model=varex, *grid]
  CLoVE: [model=clove, *grid]
  ERM: [model=erm]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - The paper gives neither the grid nor the assay of this search. The grid is that of its other searches.
pooled_rows: true
report:
  _target_: ood.reports.search.GridSearch
  metric: nll
  reported: {IRM: 0.1, VaREx: 0.1, CLoVE: 0.1}
  off_scale: [Constant]

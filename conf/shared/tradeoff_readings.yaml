# The readings of Figure 3's protocol, where the environment-modeling paper is silent.
methods:
  NGMM, batches: [model=ngmm]
  NGMM, rows: [model=ngmm, model.likelihood=row]
  NGMM, environments: [model=ngmm, model.likelihood=environment]
  ERM, fitted variance: [model=erm]
  ERM, variance 1: [model=erm, model.variance=1]
  IRM, variance 1: [model=irm, model.variance=1]
  VaREx, variance 1: [model=varex, model.variance=1]
  Linear: [model=linear]
  Constant: [model=constant]

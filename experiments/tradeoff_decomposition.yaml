title: The terms of the risk in the tradeoff simulation at α = 0.5 (environment-modeling paper, §4 and §6)

sweep:
  - data=tradeoff
  - data.alpha=0.5
  - data.misspecified=false,true
  - eval=decomposition
profiles:
  paper: [seed=range(5)]
  quick: [seed=range(2)]
methods:
  NGMM: [model=ngmm]
  NGMM, whole environments: [model=ngmm, model.likelihood=environment]
  ERM: [model=erm]
  ERM, variance 1: [model=erm, model.variance=1]
  IRM: [model=irm]
  VaREx: [model=varex]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - >-
    The representation f is the predicted mean. Lemma 2 holds over all environments, so on 50 of them its terms
    leave a gap.
pooled_rows: true
report:
  _target_: ood.reports.environment_modeling.decomposition.RiskTerms
  by: data.misspecified
  groups: {false: well specified, true: misspecified}
  off_scale: [Constant]

title: Risk against the labels of a new environment, on Colored MNIST
needs: MNIST, and about 3 minutes of one core

sweep:
  - data=colored_mnist
  - eval=adaptation
  - eval.labels=[0,10,30,100,300,1000]
profiles:
  paper: [seed=range(3)]
  quick: [seed=0]
methods:
  NGMM: [model=ngmm]
  NGMM, a slope: [model=ngmm, model.slopes=1]
  NGMM with context, a slope: [model=ngmm_context, model.slopes=1]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - With three training environments, the context is not used.
report:
  _target_: ood.reports.environment_modeling.adaptation.AdaptationCurves
  by: data.regime

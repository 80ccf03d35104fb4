title: The held-out hospitals of Camelyon17 (environment-modeling paper, Figure 5)
needs: Camelyon17, a download of 10.7 GB, and a GPU or about 5 days of one core

sweep: [data=camelyon]
profiles:
  paper: [seed=range(10)]
  quick: [seed=range(2)]
methods:
  NGMM, ODE: [model=ngmm, model.integration=ode]
  NGMM, quadrature: [model=ngmm]
  ERM: [model=erm]
  IRM: [model=irm]
  VaREx: [model=varex]
  CLoVE: [model=clove]
  Constant: [model=constant]

notes:
  - The ODE has the paper's 64 steps on [−3, 3]. Neither hospital plays a part in training or selection.
report:
  _target_: ood.reports.metrics_table.MetricsTable
  paper_methods: [ERM, IRM, CLoVE, VaREx, "NGMM, ODE"]
  paper_metrics: {accuracy: accuracy, nll: negative log-likelihood}
  cells:
    hospital 1: {split: val_ood}
    hospital 2: {split: test_ood}
  metrics:
    accuracy: accuracy
    nll: NLL
    auroc: AUROC

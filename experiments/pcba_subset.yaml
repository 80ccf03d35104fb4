title: Table 1's protocol on a class-balanced subset of PCBA-686978 (environment-modeling paper)
needs: the assay's SMILES and labels as CSV files in molecules/pcba_686978, below data_dir

sweep:
  - data=molecules
  - data.path=molecules/pcba_686978
  - data.provenance=subset
profiles:
  paper: [seed=range(5)]
  quick: [seed=range(2)]
methods:
  NGMM, ODE: [model=ngmm, model.integration=ode]
  NGMM, quadrature: [model=ngmm]
  ERM: [model=erm]
  IRM: [model=irm]
  VaREx: [model=varex]
  CLoVE: [model=clove]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - The ODE has the paper's 64 steps on [−3, 3]. Linear reads the counts of a molecule's atom and bond features.
  - Half of these molecules are active, against about a fifth in the whole assay.
report:
  _target_: ood.reports.metrics_table.MetricsTable
  paper_methods: [ERM, IRM, CLoVE, VaREx, "NGMM, ODE"]
  paper_metrics: {accuracy: Accuracy, nll: NLL, brier: Brier, ece: ECE}
  cells:
    unseen scaffolds: {split: test_ood}
  metrics:
    accuracy: accuracy
    nll: NLL
    brier: Brier
    ece: ECE
    auroc: AUROC
    average_precision: average precision

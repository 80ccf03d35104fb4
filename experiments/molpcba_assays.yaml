title: Unseen scaffolds in four assays of MolPCBA (environment-modeling paper, Table 1)
needs: ogbg-molpcba, a download of about 40 MB, and about 36 hours of one core

sweep:
  - data=molpcba
  # Each run applies the paper's rule too, and the notes say what it finds. data.rank=1,2,3,4 follows the rule alone.
  - data.assay=PCBA-588342,PCBA-686979,PCBA-504332,PCBA-686978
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
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - The ODE has the paper's 64 steps on [−3, 3]. Linear reads the counts of a molecule's atom and bond features.
report:
  _target_: ood.reports.metrics_table.MetricsTable
  paper_methods: [ERM, IRM, CLoVE, VaREx, "NGMM, ODE"]
  paper_metrics: {accuracy: Accuracy, nll: NLL, brier: Brier, ece: ECE}
  by: data.assay
  metrics:
    accuracy: accuracy
    nll: NLL
    brier: Brier
    ece: ECE
    auroc: AUROC
    average_precision: average precision
  reported:  # mean and standard deviation in Table 1
    PCBA-588342:
      ERM: {accuracy: [0.810, 0.188], nll: [0.947, 1.151], brier: [0.167, 0.169], ece: [0.169, 0.182]}
      IRM: {accuracy: [0.862, 0.070], nll: [0.604, 0.289], brier: [0.118, 0.057], ece: [0.111, 0.067]}
      CLoVE: {accuracy: [0.884, 0.031], nll: [0.555, 0.158], brier: [0.103, 0.023], ece: [0.094, 0.028]}
      VaREx: {accuracy: [0.806, 0.163], nll: [0.708, 0.475], brier: [0.160, 0.124], ece: [0.162, 0.147]}
      NGMM, ODE: {accuracy: [0.908, 0.007], nll: [0.319, 0.029], brier: [0.082, 0.004], ece: [0.035, 0.016]}
    PCBA-686979:
      ERM: {accuracy: [0.790, 0.036], nll: [1.187, 0.247], brier: [0.192, 0.023], ece: [0.183, 0.024]}
      IRM: {accuracy: [0.721, 0.151], nll: [1.636, 0.961], brier: [0.247, 0.126], ece: [0.240, 0.135]}
      CLoVE: {accuracy: [0.732, 0.092], nll: [1.289, 0.281], brier: [0.234, 0.068], ece: [0.231, 0.076]}
      VaREx: {accuracy: [0.721, 0.158], nll: [1.629, 0.849], brier: [0.247, 0.125], ece: [0.248, 0.137]}
      NGMM, ODE: {accuracy: [0.828, 0.000], nll: [0.508, 0.022], brier: [0.149, 0.003], ece: [0.093, 0.010]}
    PCBA-504332:
      ERM: {accuracy: [0.649, 0.252], nll: [2.453, 2.514], brier: [0.318, 0.238], ece: [0.317, 0.246]}
      IRM: {accuracy: [0.653, 0.186], nll: [1.633, 1.437], brier: [0.290, 0.162], ece: [0.296, 0.172]}
      CLoVE: {accuracy: [0.728, 0.219], nll: [1.793, 1.931], brier: [0.245, 0.197], ece: [0.245, 0.206]}
      VaREx: {accuracy: [0.663, 0.231], nll: [2.051, 2.637], brier: [0.298, 0.223], ece: [0.298, 0.229]}
      NGMM, ODE: {accuracy: [0.866, 0.000], nll: [0.425, 0.022], brier: [0.120, 0.002], ece: [0.061, 0.011]}
    PCBA-686978:
      ERM: {accuracy: [0.654, 0.204], nll: [2.436, 1.450], brier: [0.319, 0.188], ece: [0.314, 0.198]}
      IRM: {accuracy: [0.727, 0.030], nll: [1.874, 0.417], brier: [0.250, 0.022], ece: [0.243, 0.027]}
      CLoVE: {accuracy: [0.725, 0.045], nll: [1.490, 0.381], brier: [0.244, 0.025], ece: [0.229, 0.030]}
      VaREx: {accuracy: [0.693, 0.079], nll: [1.710, 0.178], brier: [0.273, 0.051], ece: [0.267, 0.054]}
      NGMM, ODE: {accuracy: [0.771, 0.002], nll: [0.619, 0.051], brier: [0.193, 0.004], ece: [0.129, 0.022]}

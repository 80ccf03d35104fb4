title: The diagrams (environment-modeling paper, Figures 1, 2 and 6)

profiles:
  paper: []
  quick: []

notes:
  - Drawn from the caption and text of the environment-modeling paper.
report:
  _target_: ood.reports.environment_modeling.diagrams.EnvironmentDiagrams

title: Hidden confounding shift (boosting paper, Figure 1)

profiles:
  paper: []
  quick: []

notes:
  - Drawn from the caption and text of the boosting paper.
report:
  _target_: ood.reports.boosting.graphs.ConfoundingGraph

defaults:
  - /shared/confounded_methods@_here_
  - _self_
title: Clustering and error over seeds (boosting paper, Figures C1 to C4)

sweep:
  - data=confounded
  - eval=embedding
  - eval.projections=[]
profiles:
  paper: [seed=range(50)]
  quick: [seed=range(2)]

pooled_rows: true
kept_scores: [train/ari, train/nmi, train/mse, test_id/mse, test_ood/mse]
report:
  _target_: ood.reports.boosting.clusters.ClustersAndError
  indices: {ari: ARI}
  by: [model.n_estimators, model.max_depth]

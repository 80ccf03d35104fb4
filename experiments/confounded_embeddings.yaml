defaults:
  - /shared/confounded_methods@_here_
  - _self_
title: CatBoost's leaves and the hidden confounder (boosting paper, Figure 2)
needs: about 40 minutes of one core

sweep:
  - data=confounded
  - eval=embedding
  - eval.projections=[pca,tsne]
  - eval.projected=indices  # as in the authors' scripts
profiles:
  paper: [seed=0]
  quick: [seed=0, eval.max_rows=150]

pooled_rows: true
report:
  _target_: ood.reports.boosting.embeddings.EmbeddingGrid
  figures:
    CatBoost: [C1, C2]
    XGBoost: [C3, C4]

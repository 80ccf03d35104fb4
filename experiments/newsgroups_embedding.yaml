defaults:
  - /shared/newsgroups_methods@_here_
  - _self_
title: Leaves and the confounder in 20 Newsgroups (boosting paper, Figure 5)
needs: about an hour of one core

sweep:
  - data=newsgroups
  - data.val_fraction=0
  - data.test_id_fraction=0
  - data.split_seed=0
  - eval=embedding
  - eval.projected=scaled  # as in the authors' scripts
  - eval.best_view=true
  - eval.extra_metrics=[confounder_support]
profiles:
  paper: [seed=range(5)]
  quick: [seed=range(2)]

report:
  _target_: ood.reports.several.Several
  main:
    _target_: ood.reports.boosting.embeddings.TrainTestEmbedding
    paper_methods: [XGBoost]
  others:
    clusters:
      _target_: ood.reports.metrics_table.MetricsTable
      metrics: {ari_best: ARI in the best view, nmi_best: NMI in the best view, ari: ARI of 10 components, ari_pca: ARI of the PCA plane}

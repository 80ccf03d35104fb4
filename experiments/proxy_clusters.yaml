title: Clustering and error with and without the proxy S (boosting paper, Figure 3)

sweep:
  - data=two_confounders
  - data.proxy=false,true
  - eval=embedding
  - eval.splits=[train]
  - eval.projections=[pca,tsne]
profiles:
  paper: [seed=range(10)]
  quick: [seed=0, eval.max_rows=150]
methods:
  XGBoost: [model=xgboost]
  Stump: [model=xgboost, model.n_estimators=1, model.max_depth=1, model.learning_rate=1]
  Shuffled labels: [model=xgboost, model.shuffle_labels=true]
  Random trees: [model=random_trees]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - >-
    30 trees of depth 3. Linear's representation is the raw features. In the authors' script the PCA panel is a second
    t-SNE; here it is PCA. Their t-SNE stops after 300 iterations, and ours after 1,000.
pooled_rows: true
report:
  _target_: ood.reports.boosting.clusters.ClustersAndError
  paper_methods: [XGBoost]
  paper_indices: [ari_tsne, ari_pca]
  indices:
    ari_tsne: ARI of the t-SNE plane
    ari_pca: ARI of the PCA plane
    ari: ARI of 10 components
  series: [data.proxy, {X: false, X and S: true}]

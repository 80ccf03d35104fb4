defaults:
  - standard
  - _self_
_target_: ood.evaluation.embedding.Embedding
splits: [train, test_ood]
components: 10
projections: [pca]  # and tsne
projected: one_hot  # or the authors' indices, or scaled
best_view: false    # true: also cluster the simple view that does best on the training rows
perplexity: 30.0
max_rows: 5000      # per split

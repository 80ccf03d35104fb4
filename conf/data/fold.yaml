# One fold of a comparison. `ood compare` and `ood leaderboard` put the rows into the store, and plan these jobs.
_target_: ood.comparison.folds.Fold
rows: ???    # their folder in the store's data/cache
fold: null   # the one held out; null: all rows are for training
folds: null  # null: a site each up to 6 sites, else 5
store: ${store}

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  learning_rate: 0.003
  clip_features: 5.0

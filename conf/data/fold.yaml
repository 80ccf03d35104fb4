# This is one fold of a comparison. `ood compare` and `ood leaderboard` put the rows into the store, and plan these jobs.
_target_: ood.comparison.folds.Fold
rows: ???    # the rows' folder in the store's data/cache
fold: null   # the fold that is held out; with null, all rows are for training
folds: null  # with null, up to 6 sites get a fold each, and more get 5 folds
store: ${store}

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  learning_rate: 0.003
  clip_features: 5.0

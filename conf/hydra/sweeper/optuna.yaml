# Optuna searches each swept model key.
defaults:
  - planned
  - _self_
metric: val/nll
direction: null  # null: the metric's own
n_trials: 20
n_jobs: 4        # the trials that are proposed together
sampler: {seed: 0}

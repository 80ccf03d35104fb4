# Keys of both boosters.
n_estimators: ${oc.select:data.model_defaults.n_estimators,200}
max_depth: ${oc.select:data.model_defaults.max_depth,6}
learning_rate: ${oc.select:data.model_defaults.boosting_rate,0.1}
max_bins: null        # per feature; null: the library's, about 255
shuffle_labels: false  # true: a control
stopping: null        # or loss, sufficiency, both: choose the rounds on held-out environments
patience: 30
search_trials: 0
search_folds: 3
search_shuffle: true  # false: folds of consecutive rows
search_seed: null     # null: the run's seed
search_metric: loss   # or error: for classes, the share of wrong ones

# Keys of both boosters.
n_estimators: ${oc.select:data.model_defaults.n_estimators,200}
max_depth: ${oc.select:data.model_defaults.max_depth,6}
learning_rate: ${oc.select:data.model_defaults.boosting_rate,0.1}
search_trials: 0
search_folds: 3
search_shuffle: true  # false: folds of consecutive rows

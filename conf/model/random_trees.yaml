_target_: ood.models.trees.random_trees.RandomTrees
n_estimators: ${oc.select:data.model_defaults.n_estimators,200}
max_depth: ${oc.select:data.model_defaults.max_depth,6}

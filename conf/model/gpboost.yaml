_target_: ood.models.trees.gpboost.GPBoost  # needs the bench extra
n_estimators: 600
max_depth: 4
learning_rate: 0.05
reg_lambda: 1.0

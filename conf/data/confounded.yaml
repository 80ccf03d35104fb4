_target_: ood.data.simulated.confounded.Confounded
environments: 10
rows_per_environment: ${by_profile:500,100}
shift: 0.2
mean_range: 50.0
confounder_sd: [0.5, 0.6]
noise: 0.5

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  learning_rate: 0.01
  n_estimators: 40
  max_depth: 5
  boosting_rate: 0.3

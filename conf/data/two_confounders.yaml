_target_: ood.data.simulated.confounded.TwoConfounders
proxy: true  # false: X alone, without S
environments: 10
rows_per_environment: 50
shift: 0.2
mean_range: 50.0
confounder_sd: [0.5, 0.6]
noise: 0.5

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  epochs: ${by_profile:200,40}
  learning_rate: 0.01
  n_estimators: 30
  max_depth: 3
  boosting_rate: 0.3

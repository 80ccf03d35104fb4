_target_: ood.data.simulated.tradeoff.Tradeoff
alpha: 1.0
misspecified: false
train_environments: 50
test_environments: 50
rows_per_environment: ${by_profile:1000,200}
# The paper does not give these four standard deviations.
sigma_e: 1.0
sigma_c: 1.0
sigma_u: 1.0
sigma_noise: 1.0

model_defaults:  # Appendix C.1
  backbone: ood.models.neural.backbones.MLP
  epochs: ${by_profile:20,4}
  batch_size: 100  # the same in both profiles, since it changes what NGMM estimates
  learning_rate: 0.01
  standardize_target: false
  irm_weight: 0.01
  varex_weight: 0.01

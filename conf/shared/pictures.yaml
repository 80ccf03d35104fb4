# The defaults of every data set of image files.
model_defaults:  # Appendix C.4, which gives no batch size
  backbone: ood.models.neural.backbones.CNN
  hidden: [32, 64]
  epochs: ${by_profile:10,2}
  batch_size: 64
  learning_rate: 0.001
  standardize_images: true
  chunk_size: 128
  irm_weight: 0.85
  clove_weight: 5.0
  varex_weight: 125.0
  ode_limit: 3.0
  ode_steps: 64

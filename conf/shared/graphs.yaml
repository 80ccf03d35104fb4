# The defaults of every data set of molecules.
model_defaults:  # Appendix C.3
  backbone: ood.models.neural.gine.GINE
  hidden: [32, 32]
  epochs: ${by_profile:10,2}
  batch_size: 64
  learning_rate: 0.001
  chunk_size: 1024
  irm_weight: 0.1
  clove_weight: 0.1
  varex_weight: 0.1
  ode_limit: 3.0
  ode_steps: 64

eval_defaults:
  extra_metrics: [average_precision]
  min_listed_rows: 100

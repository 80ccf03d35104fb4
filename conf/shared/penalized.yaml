# Keys of every penalised model.
defaults:
  - neural
  - _self_
variance: null     # null: that of the training residuals
weighting: rows    # or environments
warmup_steps: 0
warmup_weight: 0.0
reset_optimizer: false
rescale: false
single_rows: keep  # or skip

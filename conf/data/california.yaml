_target_: ood.data.tabular.california.California
split: paper  # or region
val_fraction: 0.1
test_id_fraction: 0.1
# For split=region:
cell_degrees: 0.5
test_fraction: 0.2
test_regions: []

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  epochs: ${by_profile:20,5}
  learning_rate: 0.003
  clip_features: 5.0  # a few blocks have hundreds of people per household

_target_: ood.data.wilds.Wilds  # needs the wilds extra
name: ???           # such as iwildcam, fmow, poverty, rxrx1, amazon or civilcomments
environment: null   # a field of its metadata; null: the usual one
path: null          # wilds' root_dir; null: data_dir
options: {}         # for wilds.get_dataset, such as {split_scheme: official}
size: 96            # images are resized to this square
text_features: 512  # a text becomes so many hashed word counts
test_sites: []      # empty: WILDS' own splits
val_fraction: 0.1   # with test_sites, or where WILDS has no id_val
test_id_fraction: 0.1
max_rows: ${by_profile:null,5000}
provenance: real

model_defaults:
  backbone: ood.models.neural.backbones.MLP

defaults:
  - /shared/pictures@_here_
  - _self_
_target_: ood.data.vision.camelyon.Camelyon
path: null        # your own folder or archive, if it is not data_dir/camelyon17_v1.0
max_invalid: 0.0  # the share of rows that may be dropped for an unreadable patch
max_rows: ${by_profile:null,2000}

defaults:
  - /shared/pictures@_here_
  - _self_
_target_: ood.data.vision.camelyon.Camelyon
path: null        # WILDS' folder or archive, or a folder with data/{train,validation,test}-*.parquet
max_invalid: 0.0  # the share of rows that may be dropped for an unreadable patch
max_rows: ${by_profile:null,2000}

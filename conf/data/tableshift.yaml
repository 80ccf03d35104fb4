_target_: ood.data.tableshift.dataset.TableShift
task: readmission  # or foodstamps, diabetes, income, unemployment
cache: null        # the folder that TableShift's own export wrote, in place of the raw files
stand_in: null     # one other file with the raw columns
max_rows: ${by_profile:null,5000}  # per split

model_defaults:
  backbone: ood.models.neural.backbones.MLP
  epochs: ${by_profile:5,2}
  batch_size: 256
  n_estimators: ${by_profile:200,50}

defaults:
  - _self_
  - profile: paper
  - data: tradeoff
  - model: erm
  - eval: standard
  - experiment: null

seed: 0
device: auto                             # auto, cpu or cuda
data_dir: ${oc.env:OOD_DATA_DIR,null}    # your copy of the raw data; never written
store: ${oc.env:OOD_STORE,store}         # run folders, MLflow's database and downloads
out: null                                # a folder for this command's results
stack: 64                                # the most networks of a sweep to train as one; 1: each alone
force: false                             # repeat finished runs
report_only: false                       # draw an experiment from stored runs, and train nothing
download: ${oc.env:OOD_DOWNLOAD,true}    # false: missing data is an error at once
mirror: ${oc.env:OOD_MIRROR,null}        # a URL laid out like data_dir, in place of the publishers

tuning:                                  # choosing the model's settings on held-out training environments
  method: null                           # a name in compare.yaml, whose keys may be overridden here
  trials: 3                              # the first so many of its candidates
  loss: null                             # null: nll for classes, else mse

protocol: {}                             # for ood protocol: settings, trials, rules, metric, held_out, fixed, drawn

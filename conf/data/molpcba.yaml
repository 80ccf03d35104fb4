defaults:
  - /shared/graphs@_here_
  - _self_
_target_: ood.data.graphs.molpcba.MolPCBA
assay: PCBA-686978
rank: null        # n: the n-th assay that the paper's rule finds, in place of assay
rule_rows: 1000   # the rule: at least this many training rows
rule_share: 0.05  # and at least this share of them active
path: null        # your own folder or archive, if it is not data_dir/ogbg_molpcba
stand_in: null    # the folder of another OGB set of molecules
max_rows: ${by_profile:null,5000}

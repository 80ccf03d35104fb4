defaults:
  - /shared/graphs@_here_
  - _self_
_target_: ood.data.graphs.molecules.Molecules
path: ???          # a CSV file, or a folder of them
smiles: smiles     # the names of the two columns
target: label
fingerprint: null  # so many Morgan bits in place of the graph, for trees and the MLP
task: binary       # or multiclass, regression
positive: null     # the label of class 1, if it is not the one that sorts last
val_fraction: 0.1
test_fraction: 0.1
max_invalid: 0.01  # the share of rows that may be dropped for an invalid SMILES
max_rows: ${by_profile:null,5000}
# columns, sheet, decimal and missing are as in table.yaml
provenance: real   # or subset, synthetic, stand-in: marks every output

model_defaults:
  backbone: ${if_set:${data.fingerprint},ood.models.neural.backbones.MLP,ood.models.neural.gine.GINE}

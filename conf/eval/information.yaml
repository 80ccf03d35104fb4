defaults:
  - standard
  - _self_
_target_: ood.evaluation.information.Information
splits: []             # empty: all but train
terms: true            # the six terms, and both sides of Eq 1 and Eq 2
components: 2          # of the representation, which join the prediction in φ
uncertainty: headline  # or none, or all
permutations: ${by_profile:99,19}
max_rows: 100000
term_rows: 10000
rounds: []             # numbers of trees at which to repeat the headline measures
authors: false         # true: also the measures of the authors' Table 1
authors_components: ${oc.select:data.eval_defaults.authors_components,50}
authors_rows: ${oc.select:data.eval_defaults.authors_rows,${by_profile:2000,500}}

_target_: ood.evaluation.standard.Standard
ece_bins: 15
# A data set's eval_defaults take precedence over the values after the commas.
extra_metrics: ${oc.select:data.eval_defaults.extra_metrics,[]}  # see docs/metrics.md
min_listed_rows: ${oc.select:data.eval_defaults.min_listed_rows,1}

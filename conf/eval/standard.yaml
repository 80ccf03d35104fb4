_target_: ood.evaluation.standard.Standard
ece_bins: 15

# For data=fold with tuning.
_target_: ood.comparison.folds.FoldScores
random_split: true  # also fit the chosen settings without as many random rows, and predict those
trials: false       # also score every candidate on the fold

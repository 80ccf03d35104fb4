# What the protocol's rules of selection read.
_target_: ood.evaluation.held_out.HeldOut
metric: null  # null: accuracy for classes, else the outcome's first loss
share: 0.2    # of each held-out environment, for selection

_target_: ood.models.references.Linear
l2: 1.0
max_iter: 1000

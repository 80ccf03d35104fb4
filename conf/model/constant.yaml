_target_: ood.models.references.Constant

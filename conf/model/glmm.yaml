_target_: ood.models.glmm.GLMM
known_sites: true  # rows of a training site are predicted with its posterior

_target_: ood.models.ensemble.model.SiteEnsemble
context: true      # some members also read the means of a site's unlabelled rows
known_sites: true  # rows of a training site are predicted with its posterior
folds: 5           # of whole sites; at most 3 beyond 20,000 rows

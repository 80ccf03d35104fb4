_target_: ood.models.ensemble.model.SiteEnsemble
context: false     # true: the rows that are predicted together are read as their site's context
known_sites: true  # rows of a training site are predicted with its posterior
folds: 5           # of whole sites; at most 3 beyond 20,000 rows

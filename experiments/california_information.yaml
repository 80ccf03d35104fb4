defaults:
  - /shared/california_methods@_here_
  - _self_
title: California Housing (boosting paper, Table 1)
needs: about an hour of one core

sweep:
  - data=california
  - data.val_fraction=0  # the paper trains on every row outside the test set
  - data.test_id_fraction=0
  - eval=information
  - eval.authors=true
profiles:
  paper: [seed=range(30)]
  quick: [seed=range(2)]

report:
  _target_: ood.reports.several.Several
  main:
    _target_: ood.reports.metrics_table.MetricsTable
    metrics:
      mse: MSE
      predictive_information: information, nats
      cluster_sufficiency: sufficiency, leaf clusters
      cluster_sufficiency_threshold: its 5% threshold
      sufficiency: sufficiency, quintiles
      sufficiency_threshold: their 5% threshold
      authors_information: authors' information, bits
      authors_sufficiency: authors' sufficiency, bits
      authors_sufficiency_unclipped: the same, unclipped
    reported:
      test_ood:
        XGBoost: {mse: [0.31, 0], authors_information: [0.47, 0.03], authors_sufficiency: [0, 0]}
        CatBoost: {mse: [0.29, 0], authors_information: [0.56, 0.10], authors_sufficiency: [0, 0]}
  others:
    terms:
      _target_: ood.reports.boosting.information_terms.InformationTerms

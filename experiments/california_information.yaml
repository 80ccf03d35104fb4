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
    paper_methods: [XGBoost, CatBoost]
    paper_metrics: {mse: MSE, authors_information: Pred. Info., authors_sufficiency: Pred. Suffi.}
    paper_digits: 2
    paper_note: >-
      Predictive information and sufficiency are in bits, as the authors' scripts compute them, which differs from the
      paper's definitions.
    metrics:
      mse: MSE
      predictive_information: information (nats)
      cluster_sufficiency: sufficiency over leaf clusters (nats)
      cluster_sufficiency_threshold: noise level over leaf clusters (nats)
      sufficiency: sufficiency over quintiles (nats)
      sufficiency_threshold: noise level over quintiles (nats)
      authors_information: authors' information (bits)
      authors_sufficiency: authors' sufficiency (bits)
      authors_sufficiency_unclipped: authors' sufficiency, unclipped (bits)
    checks_note: >-
      Information and sufficiency in nats follow Definitions 4.1 and 4.3. The environments are either clusters of a
      model's own leaves, as in the authors' scripts, or the confounder's quintiles. Sufficiency below its noise level
      cannot be told from zero by a 5% permutation test.
    reported:
      test_ood:
        XGBoost: {mse: [0.31, 0], authors_information: [0.47, 0.03], authors_sufficiency: [0, 0]}
        CatBoost: {mse: [0.29, 0], authors_information: [0.56, 0.10], authors_sufficiency: [0, 0]}
  others:
    terms:
      _target_: ood.reports.boosting.information_terms.InformationTerms

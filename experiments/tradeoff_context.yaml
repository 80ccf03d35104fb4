defaults:
  - /shared/new_site_methods@_here_
  - _self_
title: Risk in the tradeoff simulation when the new environment's unlabelled rows are known
needs: about 25 minutes of one core

sweep:
  - data=tradeoff
  - data.misspecified=false,true
  - data.alpha=0,0.5,1
profiles:
  paper: [seed=range(5)]
  quick: [seed=0]
pooled_rows: true
report:
  _target_: ood.reports.environment_modeling.tradeoff.TradeoffCurves
  off_scale: [Constant]

defaults:
  - /shared/new_site_methods@_here_
  - _self_
title: Risk against the labels of a new environment, in the tradeoff simulation at α = 0.5
needs: about 4 minutes of one core

sweep:
  - data=tradeoff
  - data.misspecified=false,true
  - data.alpha=0.5
  - eval=adaptation
profiles:
  paper: [seed=range(5)]
  quick: [seed=0]
methods:
  Linear mixed model: [model=ngmm, "model.hidden=[]", model.likelihood=environment]
pooled_rows: true
report:
  _target_: ood.reports.environment_modeling.adaptation.AdaptationCurves
  by: data.misspecified
  off_scale: [Constant]

defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift Income by the number of trees (boosting paper, Figure C8)
needs: the person files of the 2018 ACS

profiles:
  paper: [data.task=income, seed=range(5)]
  quick: [data.task=income, seed=range(2)]
report:
  published:
    XGBoost: [0.821, 0.792]
    CatBoost: [0.832, 0.814]

defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift Unemployment by the number of trees (boosting paper, Figure C7)
needs: the person files of the 2018 ACS

profiles:
  paper: [data.task=unemployment, seed=range(5)]
  quick: [data.task=unemployment, seed=range(2)]
report:
  published:
    XGBoost: [0.973, 0.961]
    CatBoost: [0.973, 0.962]

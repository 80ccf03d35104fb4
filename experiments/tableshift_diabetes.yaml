defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift Diabetes by the number of trees (boosting paper, Figure C8)
needs: the BRFSS files of 2015, 2017, 2019 and 2021

profiles:
  paper: [data.task=diabetes, seed=range(5)]
  quick: [data.task=diabetes, seed=range(2)]
report:
  published:
    XGBoost: [0.877, 0.832]
    CatBoost: [0.877, 0.833]

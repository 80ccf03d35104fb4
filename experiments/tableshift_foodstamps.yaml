defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift Foodstamps by the number of trees (boosting paper, Figure C6)
needs: the person and housing files of the 2018 ACS

profiles:
  paper: [data.task=foodstamps, seed=range(5)]
  quick: [data.task=foodstamps, seed=range(2)]
report:
  published:
    XGBoost: [0.844, 0.820]
    CatBoost: [0.849, 0.825]

defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift Readmission by the number of trees (boosting paper, Figure C7)
needs: the UCI file, 3.3 MB

profiles:
  paper: [data.task=readmission, seed=range(5)]
  quick: [data.task=readmission, seed=range(2)]
report:
  published:
    XGBoost: [0.651, 0.605]
    CatBoost: [0.659, 0.618]

defaults:
  - /shared/tableshift_curves@_here_
  - _self_
title: TableShift's Diabetes protocol on an extract of BRFSS 2016 (boosting paper, Figure C8)
needs: the 2016 records as brfss/brfss2016_extract.csv.gz, below data_dir

profiles:
  paper: [data.task=diabetes, data.stand_in=brfss/brfss2016_extract.csv.gz, seed=range(5)]
  quick: [data.task=diabetes, data.stand_in=brfss/brfss2016_extract.csv.gz, seed=range(2)]

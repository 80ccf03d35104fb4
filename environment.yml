# From the project's folder: conda env create -f environment.yml && conda activate ood
name: ood
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pytorch>=2.10,<2.14  # conda takes the CPU build on a machine without a GPU
  - pip:
      # Not all, whose XGBoost needs a driver for CUDA 13, which conda's torch may not.
      - --editable .[xgboost,catboost,molecules,pretrained,optuna,ui,parallel,dev]

"""The harness plans, runs, stores and tracks jobs. It is the only package that imports Hydra and MLflow."""

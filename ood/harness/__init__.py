"""Config, run identity, sweeps and tracking: the only importer of Hydra and MLflow."""

"""This package mirrors the run folders into MLflow."""

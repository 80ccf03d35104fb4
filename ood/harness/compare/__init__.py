"""MLflow models of earlier releases name a loader in this package."""

"""Running jobs: in this process, on other cores or on a cluster."""

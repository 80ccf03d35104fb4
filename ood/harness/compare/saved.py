"""MLflow models of earlier releases import their loader from this path."""

from ood.migrations.names import forward_from

__getattr__ = forward_from(__name__)

"""Pickled estimators of the first release import their model from this path."""

from ood.migrations.names import forward_from

__getattr__ = forward_from(__name__)

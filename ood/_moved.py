"""This file stays until its importers have moved to ``ood.migrations.names``."""

from ood.migrations.names import stored_name as stored_name


class Forwarder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        return None

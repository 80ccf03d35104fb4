"""This package turns overrides and YAML files into checked objects."""

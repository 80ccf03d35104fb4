"""From overrides and YAML files to checked objects."""

"""This package holds all that reads the formats and names of earlier releases, with one module per stored format.

The modules work on plain dicts, arrays and paths, and import nothing else from ood.
"""

"""The report of ``ood compare``, drawn from the values in ``comparison.json``."""

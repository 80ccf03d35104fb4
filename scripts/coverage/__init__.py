"""This package simulates studies with a known truth, and counts how often each printed interval and test is right.

A part of the grid is a module here whose name starts with ``part_``. It defines:

``TITLE`` and ``ABOUT``
    The heading of its table in ``docs/coverage.md``, and a paragraph on what is simulated and what the truth is.
``CELLS``
    A dict from each ``StudyDesign`` to its number of repetitions.
``QUICK``
    A smaller such dict, which the tests run.
``trial(design, rng)``
    It simulates one study, runs the product's own code on it, and yields a ``Check`` for each printed statement.
"""

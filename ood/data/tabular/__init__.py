"""Data sets whose rows are vectors of numbers."""

"""This package judges the papers' claims, and writes the index of all results."""

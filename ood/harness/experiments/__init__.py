"""Sweeps that end in a report, and the folder results/."""

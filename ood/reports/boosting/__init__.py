"""This package draws the figures of the boosting paper."""

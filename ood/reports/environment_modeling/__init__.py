"""This package draws the figures of the environment-modeling paper."""

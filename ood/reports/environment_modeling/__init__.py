"""The figures of the environment-modeling paper."""

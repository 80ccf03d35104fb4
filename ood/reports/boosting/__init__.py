"""The figures of the boosting paper."""

"""This package runs the peers that cannot share our environment."""

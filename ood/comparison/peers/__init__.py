"""Peers that cannot share our environment."""

"""Simulations, which know their own truth."""

"""Boosted and random trees."""

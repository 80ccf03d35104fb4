"""Hydra loads plugins only from the namespace hydra_plugins, and imports them in every application."""

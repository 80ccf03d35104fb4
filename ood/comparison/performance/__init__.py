"""This package measures how one model does at each site and over sites, as the TRIPOD-Cluster checklist asks."""

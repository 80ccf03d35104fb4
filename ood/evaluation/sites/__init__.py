"""Cross-validation over sites, and what it shows about a site that is not in the data."""

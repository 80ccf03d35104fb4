"""The site ensemble: smooth mixed models and trees, weighted by their error at held-out sites."""

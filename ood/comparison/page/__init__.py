"""This package shows a comparison as an HTML page and as tables."""

"""This package plans jobs, names their runs, and stores and reads them."""

"""This package parses the command line."""

"""This package has the data sets of molecules."""

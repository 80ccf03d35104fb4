"""This package is the one reader of tables: a file or a data frame goes in, and typed columns come out."""

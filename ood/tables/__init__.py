"""The one reader: a file or a data frame in, typed columns and a schema out."""

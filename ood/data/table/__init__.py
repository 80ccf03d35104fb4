"""An analyst's own table, from the files as they were saved to the numbers that a model reads."""

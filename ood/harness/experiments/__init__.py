"""An experiment is a sweep that ends in a report, which goes to the folder results/."""

"""This package finds which method holds at a new site: it plans the jobs, and reports on them."""

"""Which method holds at a new site: the jobs that find out, and the page that says so."""

"""This package runs planned jobs, in this process or through a launcher."""

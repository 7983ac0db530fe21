"""What `run` and `compare` need once they start: it is slow to import, and other commands do without."""

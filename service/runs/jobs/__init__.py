"""A job, which is one host's part of a run: where it is sent, and how this machine carries it out."""

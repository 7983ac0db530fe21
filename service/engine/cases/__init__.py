"""A case, which is one call of a kernel: its signature, its cost, its reference, and the named checks."""

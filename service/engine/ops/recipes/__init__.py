"""How ops design the inputs of their named checks."""

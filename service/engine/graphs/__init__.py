"""A reference function as a graph of ops, and the verdict on a kernel's outputs for it. Nothing here knows PyTorch."""

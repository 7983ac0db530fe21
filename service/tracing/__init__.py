"""From a PyTorch function and its arguments to a graph. Importing a module of this folder imports PyTorch."""

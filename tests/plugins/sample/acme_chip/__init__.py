"""A sample plugin for bf16check. Its chip is made up, and NumPy does the arithmetic."""

"""`check_kernel` on code that others wrote: `python -m benchmarks.outside --help`. docs/pytorch.md has the method."""

"""The narrow formats: `python -m benchmarks.narrow`."""

"""Audits of whole models: `python -m benchmarks.audit`."""

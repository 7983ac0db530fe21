"""Ops and backends from other packages: finding them, loading them safely, and recording what became of each."""

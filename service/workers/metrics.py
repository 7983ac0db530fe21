"""The count of Results that this process has given, for Prometheus."""

from prometheus_client import Counter, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]  # They would double the series.

RESULTS = Counter("bf16check_results", "Results of checks, single and in runs.", ["backend", "status"], registry=None)

"""Audits: every op that a model runs, judged on its own inputs."""

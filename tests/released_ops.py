"""The ops whose inputs are pinned. Each backend and the scoreboard owe these; a newer op may still lack kernels."""

from pathlib import Path

PINNED = Path(__file__).parent / "engine" / "cases" / "pinned_inputs.txt"
"""One line for each recipe, over all of its checks. `python -m tests.engine.cases.test_catalog` adds the new ones."""

RELEASED_OPS = {line.partition(".")[0] for line in PINNED.read_text().splitlines()}

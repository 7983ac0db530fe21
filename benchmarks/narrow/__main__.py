"""The targets of the narrow formats: `python -m benchmarks.narrow [PART...]`.

`faults` and `correct` need nothing more. The others need the extras `torch`, `dev-narrow` and `bench`, and Linux.
"""

import sys
from importlib import import_module

PARTS = {
    "faults": ("faults", "score_faults"),
    "correct": ("faults", "score_correct"),
    "tensor_cores": ("tensor_cores", "score_models"),
    "speed": ("speed", "compare_speeds"),
    "large_folder": ("folders", "convert_a_large_folder"),
    "public_model": ("folders", "convert_a_public_model"),
}


def main(names):
    if unknown := set(names) - set(PARTS):
        return f"Unknown part {min(unknown)}. Known: {', '.join(PARTS)}."
    parts = (PARTS[name] for name in names or PARTS)
    are_met = [getattr(import_module(f"{__package__}.{module}"), function)() for module, function in parts]
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

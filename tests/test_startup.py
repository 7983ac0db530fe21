"""The tests' quick import of ml_dtypes leaves NumPy as the ordinary one does."""

import os
import sys

import numpy as np
import pytest

from tests.installs import run
from tests.startup.quick_start import KNOWN_NUMPY

PRINT_TABLES = """
import ml_dtypes, numpy as np
from tests.startup.quick_start import loops_of
print(type(ml_dtypes._ml_dtypes_ext.__loader__).__name__)
for name, ufunc in sorted(vars(np).items()):
    if isinstance(ufunc, np.ufunc):
        for dtypes, loop in loops_of(ufunc):
            print(name, dtypes, type(loop).__name__)
"""


@pytest.mark.extras
def test_each_ufunc_has_the_same_loops_and_promoters_in_the_same_order():
    assert np.__version__.startswith(KNOWN_NUMPY), "Check quick_start.py against this NumPy, or remove it."
    quick = run(sys.executable, "-c", PRINT_TABLES).splitlines()
    ordinary = run(sys.executable, "-c", PRINT_TABLES, env=os.environ | {"PYTHONPATH": ""}).splitlines()
    assert (quick[0], ordinary[0]) == ("_QuickLoader", "ExtensionFileLoader")
    assert any("bfloat16" in line.lower() for line in ordinary)
    assert quick[1:] == ordinary[1:]

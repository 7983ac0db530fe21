"""Python runs this first in each process that a test starts, since `conftest.py` puts this folder on PYTHONPATH."""

import quick_start

quick_start.install()

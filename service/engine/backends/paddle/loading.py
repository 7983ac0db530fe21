"""Imports Paddle, quietly."""

import warnings
from functools import cache
from typing import Any


@cache
def load_paddle() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns about tools for building extensions, such as ccache.
        import paddle

    # Its handlers report the ordinary end of a worker as a crash, with a stack trace.
    paddle.disable_signal_handler()
    return paddle

"""The caller's own cases: uploaded outputs, and Paddle's OpTest over HTTP."""

"""Float formats as data, rounding to them, and distances in their steps."""

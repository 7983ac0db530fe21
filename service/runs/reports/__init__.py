"""A run or a comparison, for a CI server or a person to read."""

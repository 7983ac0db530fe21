"""Draws cases of an op until one fails, and shrinks that one to its trigger."""

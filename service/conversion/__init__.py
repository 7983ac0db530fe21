"""Conversion between float formats: from a file or some text, block by block, to a file or an answer."""

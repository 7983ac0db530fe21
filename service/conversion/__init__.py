"""Conversion between float formats: it reads a file or text, and writes a file or JSON, block by block."""

"""Measurements of the course. `python -m benchmarks --help` lists the rows."""

"""The answer key: one module for each of the seven stages."""

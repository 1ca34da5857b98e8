"""Bookkeeping for the lessons' demonstrations: sizes that fit the text, and short runs."""

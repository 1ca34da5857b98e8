"""Checks for the follow-up notebooks. Every module here is imported automatically."""

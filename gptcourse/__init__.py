"""The machinery behind the lessons."""

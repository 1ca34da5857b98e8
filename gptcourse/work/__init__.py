"""Saving, assembling and exporting the learner's code.

A *part* is the source of a small module: one answer, after the imports and helpers that it needs.
"""

from gptcourse.work.assembly import mine
from gptcourse.work.sources import keep_source, load_source
from gptcourse.work.table import progress

__all__ = ["keep_source", "load_source", "mine", "progress"]

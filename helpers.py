"""The notebooks' one import."""

from gptcourse.text import copied_share, describe_text, load_text, real_word_share, use_text
from gptcourse.tutor import CheckFailed, check, checkpoint, hint, solution, withhold_solutions
from gptcourse.work import mine, progress

__all__ = [
    "CheckFailed",
    "check",
    "checkpoint",
    "copied_share",
    "describe_text",
    "hint",
    "load_text",
    "mine",
    "progress",
    "real_word_share",
    "solution",
    "use_text",
    "withhold_solutions",
]

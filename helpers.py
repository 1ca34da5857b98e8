"""The notebooks' one import."""

from gptcourse.exporting import export
from gptcourse.runs import baselines, latest_run, load_run, pick_device, save_run, validation_loss
from gptcourse.text import copied_share, describe_text, load_text, real_word_share, use_text
from gptcourse.tutor import CheckFailed, check, checkpoint, hint, solution, withhold_solutions
from gptcourse.work import mine, progress

__all__ = [
    "CheckFailed",
    "baselines",
    "check",
    "checkpoint",
    "copied_share",
    "describe_text",
    "export",
    "hint",
    "latest_run",
    "load_run",
    "load_text",
    "mine",
    "pick_device",
    "progress",
    "real_word_share",
    "save_run",
    "solution",
    "use_text",
    "validation_loss",
    "withhold_solutions",
]

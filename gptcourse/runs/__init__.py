"""Training runs: devices, time budgets, the one evaluation and the one folder format."""

from gptcourse.runs.devices import pick_device
from gptcourse.runs.evaluation import Baselines, baselines, validation_loss
from gptcourse.runs.folder import Run, load_run, save_run

__all__ = [
    "Baselines",
    "Run",
    "baselines",
    "load_run",
    "pick_device",
    "save_run",
    "validation_loss",
]

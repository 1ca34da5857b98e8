"""Getting ready to train: a new run's plan and folder, or the checks before resuming one."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from gptcourse.errors import CourseError, in_one_line
from gptcourse.runs.choosing import readable_runs
from gptcourse.runs.devices import memory_of
from gptcourse.runs.folder import kind_of, new_folder
from gptcourse.runs.plan import GPU_SPEED, Request, make_plan
from gptcourse.runs.record import Record, flag, read_record
from gptcourse.runs.stepping import Stepper, measure_speed
from gptcourse.runs.team import Team
from gptcourse.text import text_hash, training_length
from gptcourse.work import mine

SMALLER = "Start again with a smaller --batch-size, --block-size, --n-embd or --n-layer."


def start_run(
    out: Path | None,
    request: Request,
    text: str,
    origin: dict[str, Any],
    chars: list[str],
    team: Team,
) -> tuple[Path, Record]:
    """Plans the run, tries one step of it, and only then writes anything."""
    kind, source = kind_of(mine().__source__) if request.model == "mine" else (request.model, None)
    speed = measure_speed(request, team.device) if request.seconds else 0.0
    gpu = team.device.type == "cuda" or (team.device.type != "cpu" and speed > GPU_SPEED)
    plan = make_plan(request, training_length(text), len(chars), team.size * speed, gpu)
    needed, there = plan.memory(request.model, len(chars), team.size), memory_of(team.device)
    if needed > there:
        raise CourseError(
            f"These sizes need about {needed / 1e9:,.0f} GB of memory, and {team.device} has "
            f"{there / 1e9:,.0f} GB. {SMALLER}"
        )
    training = {"request": asdict(request), "plan": asdict(plan), "text": origin}
    config = plan.config(len(chars))
    record = Record(kind, config, source, "".join(chars), text_hash(text), training=training)
    try:
        idx = torch.zeros(math.ceil(plan.batch_size / team.size), plan.block_size)
        Stepper(record.build(), plan, request, Team(team.device))(idx, idx, rate=0.0).item()
    except Exception as error:  # too large for memory, or a learner's parts don't fit together
        cause = in_one_line(error)
        raise CourseError(f"The model can't be trained at this size. {cause}") from None
    folder = new_folder(out)
    record.write(folder)
    return folder, record


def run_to_resume() -> Path:
    """The newest run that was stopped."""
    for folder, record in readable_runs().items():
        if record.resumable:
            return folder
    raise CourseError("There is no run to resume: none was stopped. Name one with --out DIR.")


def reopen_run(folder: Path, options: dict[str, Any]) -> Record:
    """The record of a run to resume. The options may repeat the run's own, but not change them."""
    record = read_record(folder)
    if record.training is None:
        raise CourseError(f"{folder} was trained in a notebook, so it can't be resumed.")
    request = Request(**record.training["request"])
    for name, value in options.items():
        if value != (was := getattr(request, name)):
            unset = was is None or was is False
            began = f"without {flag(name)}" if unset else f"with {flag(name, was)}"
            raise CourseError(f"{folder} began {began}, and resuming can't change that.")
    return record

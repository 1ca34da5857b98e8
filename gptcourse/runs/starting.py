"""Getting ready to train: a new run's plan and folder, or the checks before resuming one."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from gptcourse.errors import CourseError
from gptcourse.runs.folder import Record, kind_of, new_folder, read_record, reading
from gptcourse.runs.plan import Plan, Request, make_plan
from gptcourse.runs.stepping import measure_speed
from gptcourse.runs.team import Team
from gptcourse.text import Corpus, text_hash
from gptcourse.work import mine


def start_run(
    out: Path | None,
    request: Request,
    corpus: Corpus,
    encoding: str | None,
    chars: list[str],
    team: Team,
) -> tuple[Path, Record]:
    """Plans the run, tries the model once, and only then writes anything."""
    kind, source = kind_of(mine().__source__) if request.model == "mine" else (request.model, None)
    speed = team.size * measure_speed(request, team.device) if request.seconds else 0.0
    n_train = int(0.9 * len(corpus.text))
    plan = make_plan(request, n_train, len(chars), speed, gpu=team.device.type == "cuda")
    text = {"path": str(corpus.path.resolve()), "encoding": encoding}
    training = {"request": asdict(request), "plan": asdict(plan), "text": text}
    record = Record(
        kind, plan.config(len(chars)), source, "".join(chars), text_hash(corpus.text), [], training
    )
    try:
        idx = torch.zeros(1, plan.block_size, dtype=torch.long)
        record.build()(idx, idx)[1].backward()
    except Exception as error:  # too large for memory, or a learner's parts don't fit together
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise CourseError(f"The model can't be trained at this size. {cause}") from None
    folder = new_folder(out)
    record.write(folder)
    return folder, record


def reopen_run(folder: Path, options: dict[str, Any]) -> Record:
    """The record of a run to resume. The options may repeat the run's own, but not change them."""
    record = read_record(folder)
    if record.training is None:
        raise CourseError(f"{folder} was trained in a notebook, so it can't be resumed.")
    with reading(folder):
        request = Request(**record.training["request"])
        Plan(**record.training["plan"])
    for name, value in options.items():
        if value != (was := getattr(request, name)):
            flag = f"--{name.replace('_', '-')}"
            began = (
                f"with {flag} {was}"
                if was not in (None, False) or name == "seed"
                else f"without {flag}"
            )
            raise CourseError(f"{folder} began {began}, and resuming can't change that.")
    return record

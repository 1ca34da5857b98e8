"""`gptcourse train`: the best model that this machine can make of a text in the time given."""

import argparse
import time
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Any

from gptcourse.cores import cores
from gptcourse.errors import CourseError
from gptcourse.files import is_vacant, require_vacant
from gptcourse.runs.choosing import remember
from gptcourse.runs.console import deferred_interrupt, progress_bar
from gptcourse.runs.devices import keep_freed_memory, pick_device, when_memory_runs_out
from gptcourse.runs.folder import note_text
from gptcourse.runs.loop import Training, tidy
from gptcourse.runs.options import number
from gptcourse.runs.placing import device_for, the_model
from gptcourse.runs.plan import MOST_EPOCHS, Request
from gptcourse.runs.record import Record
from gptcourse.runs.starting import SMALLER, reopen_run, run_to_resume, start_run
from gptcourse.runs.team import Team, join_team
from gptcourse.text import findings, load_corpus, summary, text_hash, token_ids
from gptcourse.work import load_source, mine
from solutions.model import count_parameters

DEFAULT_SECONDS = 180.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, budget = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("text", nargs="?", metavar="TEXT", help="a file or a folder (default: the course's text)")
    add("--out", type=Path, metavar="DIR", help="a new folder (default: the next in my_work/runs)")
    budget("--seconds", type=number(float, 0.1), metavar="N", help="how long to train (180)")
    budget("--steps", type=number(int, 1), metavar="N", help="train for N steps, repeatably")
    add("--model", choices=["fast", "classic", "mine"], help="which model to train (fast)")
    add("--seed", type=number(int, 0), metavar="N", help="decides the weights and batches (0)")
    add("--device", help="cpu, cuda, mps, ... (default: a GPU if there is one)")
    add("--fp32", action="store_true", default=None, help="never use bfloat16")
    add("--encoding", help="the text's encoding (default: detected)")
    add("--resume", action="store_true", help="continue the run in --out, or else the last stopped")
    sizes = parser.add_argument_group("sizes", "Each is chosen to suit the budget unless given.")
    for name in ("n-layer", "n-head", "n-embd", "block-size", "batch-size"):
        sizes.add_argument(f"--{name}", type=number(int, 1, 2**16), metavar="N")


def run(arguments: argparse.Namespace) -> None:
    given = {field.name: getattr(arguments, field.name) for field in fields(Request)}
    options = {name: value for name, value in given.items() if value is not None}
    folder, record = arguments.out and arguments.out.expanduser(), None
    if arguments.resume:
        folder = folder or run_to_resume()
        if not folder.exists():
            raise CourseError(f"There is no run to resume in {folder}.")
    if arguments.resume and not is_vacant(folder):  # vacant: killed before its first write
        record = reopen_run(folder, options)
        if not record.resumable:
            tidy(folder)
            print(f"The run in {folder} has already finished.")
            return
    elif folder:
        require_vacant(folder)
    if "steps" not in options:
        options.setdefault("seconds", DEFAULT_SECONDS)

    device = pick_device(arguments.device)
    if (record.model if record else arguments.model) == "mine":
        my = load_source(str(record.source)) if record else mine(quiet=True)
        device = device_for(my.__source__, device, the_model)
    with join_team(device) as team, when_memory_runs_out(SMALLER):
        train(*prepare(arguments, Request(**options), folder, record, team))


def prepare(
    arguments: argparse.Namespace, request: Request, out: Any, record: Record | None, team: Team
) -> tuple[Training, float]:
    """The training, and the seconds that planning it took. `record` is that of a run to resume."""
    say = print if team.leads else lambda *_: None
    origin = record.training["text"] if record and record.training else {}
    encoding = arguments.encoding or origin.get("encoding")
    corpus = load_corpus(origin.get("path") if arguments.text is None else arguments.text, encoding)
    say("\n".join([summary(corpus), *findings(corpus.text)]))
    if record and record.text_hash != text_hash(corpus.text):
        raise CourseError(f"{corpus.path} is not the text that the run in {out} began with.")
    origin |= {"path": str(corpus.path.resolve()), "encoding": encoding}
    chars, data = token_ids(corpus.text)
    started = time.perf_counter()
    keep_freed_memory()
    if team.leads:
        if record is None:
            out, record = start_run(out, request, corpus.text, origin, chars, team)
        note_text(record, corpus.text, data)
        remember(out, origin)
    out, record = team.leaders((out, record))
    assert record is not None
    training = Training(out, record, data, team)
    say(describe(training))
    return training, time.perf_counter() - started


def describe(training: Training) -> str:
    plan, request, team = training.plan, training.request, training.team
    processes = f" in {team.size} processes" if team.size > 1 else ""
    lines = [
        f"Model: {request.model}, {count_parameters(training.stepper.model):,} parameters "
        f"(n_layer {plan.n_layer}, n_head {plan.n_head}, n_embd {plan.n_embd}, "
        f"block_size {plan.block_size}, batch_size {plan.batch_size}), on {team.device}{processes}."
    ]
    if plan.block_size < (request.block_size or 64):
        shrunk = "context" if request.n_embd else "context and model"
        lines.append(f"The text is short, so the {shrunk} shrank to fit it.")
    if training.state.step:
        lines.append(f"Resuming from step {training.state.step:,}.")
    if training.lost_checkpoint:
        lines.append("The checkpoint is missing or damaged, so the saved weights are the start.")
    return "\n".join(lines)


def train(training: Training, spent: float) -> None:
    state, leads = training.state, training.team.leads
    with progress_bar(state.progress, shown=leads) as bar, deferred_interrupt() as interrupted:
        steps = training.run(spent, interrupted)
        # A run of so many steps must repeat exactly, so it keeps all of its threads.
        for _ in cores.shared(steps) if training.plan.seconds else steps:
            if leads:
                _, train_loss, val_loss = state.history[-1]
                train_loss = fmean(state.losses[-50:] or [train_loss])
                losses = f"train {train_loss:.3f}, val {val_loss:.3f}"
                bar.set_description_str(f"step {state.step:,}, {losses}", refresh=False)
                bar.update(state.progress - bar.n)
    if state.progress < 1:
        if leads:
            print(f"Stopped at step {state.step:,}. Saved: {training.record.describe()}.")
            print(f'To go on: gptcourse train --resume --out "{training.folder}"')
        raise KeyboardInterrupt
    if leads:
        report(training, training.finish())


def report(training: Training, result: dict[str, Any]) -> None:
    print(f"\n{(training.folder / 'after.txt').read_text(encoding='utf-8')}\n")
    if training.plan.seconds and result["steps"] == training.plan.steps:
        print(
            f"Stopped early: more than {MOST_EPOCHS} passes over this text would only memorise it."
        )
    if result["kept_step"] < result["steps"]:
        print(f"The run overfits, so the weights of step {result['kept_step']:,} were kept.")
    how = " (estimated from evenly spread windows)" if result["estimated"] else ""
    print(
        f"Validation loss {result['val_loss']:.4f}{how} after {result['steps']:,} steps "
        f"and {result['seconds']:.1f} s. Saved in {training.folder}"
    )

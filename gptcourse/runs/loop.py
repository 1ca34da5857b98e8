"""The fast training loop, which can be stopped at any moment and picked up again."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor

from gptcourse.errors import CourseError
from gptcourse.files import PARTIAL, write_atomically
from gptcourse.runs.batches import Reader
from gptcourse.runs.console import uninterrupted
from gptcourse.runs.evaluation import validation_loss
from gptcourse.runs.folder import note_loss, write_plot
from gptcourse.runs.plan import Plan, Request
from gptcourse.runs.record import CHECKPOINT, WEIGHTS, History, Record, reading
from gptcourse.runs.sampling import write
from gptcourse.runs.stepping import Stepper
from gptcourse.runs.team import Team
from gptcourse.runs.tensors import read_tensors, write_tensors
from solutions.batching import split_data
from solutions.tokenizer import CharTokenizer

EVALUATIONS = 20
SAVE_EVERY = 30.0  # seconds, and at evaluations
SAVING_SHARE = 0.01  # of a timed run, which leaves out the saves that would take more
START_UP_SHARE = 0.5  # the most of its budget that a run loses to getting started


@dataclass
class State:
    """All that a checkpoint holds besides tensors."""

    step: int = 0
    elapsed: float = 0.0
    uncounted: float = 0.0  # seconds of starting up that `elapsed` leaves out
    progress: float = 0.0
    evaluated: float = 0.0  # the progress at the last evaluation
    losses: list[float] = field(default_factory=list)  # of the batches since then
    history: History = field(default_factory=list)
    kept_step: int = 0  # the best weights of any evaluation: their step, context and held-out loss
    kept_context: int = 0
    kept_loss: float = math.inf


class Candidate(NamedTuple):
    """Weights that could be the ones to save."""

    weights: Tensor
    step: int
    context: int
    held_out_loss: float
    val_loss: float  # an estimate, which has no say in the choice


def tidy(folder: Path) -> None:
    """Removes what a finished run no longer needs: its checkpoint, and writes that were killed."""
    for path in (folder / CHECKPOINT, *folder.glob(PARTIAL)):
        with suppress(FileNotFoundError, PermissionError):
            path.unlink()


def hold_out(data: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
    """What is left to train on, and a row for each piece that is taken out."""
    pieces, length = plan.held_out_pieces, plan.held_out // plan.held_out_pieces
    starts = [(i + 1) * len(data) // (pieces + 1) for i in range(pieces)]
    parts = data.tensor_split([edge for start in starts for edge in (start, start + length)])
    return torch.cat(parts[::2]) if length else data, torch.stack(parts[1::2])


class Training:
    """The run that `record` describes, from as far as its folder shows that it got."""

    def __init__(self, folder: Path, record: Record, data: Tensor, team: Team) -> None:
        assert record.training is not None
        self.folder, self.record, self.team, self.notes = folder, record, team, record.training
        self.request = Request(**self.notes["request"])
        self.plan = plan = Plan(**self.notes["plan"])
        train_data, self.val_data = split_data(data)
        self.train_data, self.held_out = hold_out(train_data, plan)
        self.reader = Reader(self.train_data, plan.block_size, plan.batch_size, self.seed("order"))

        self.stepper = Stepper(self.untrained(), plan, self.request, team)
        self.optimiser = self.stepper.optimiser
        self.kept = self.optimiser.weights.clone()
        self.state = State(kept_context=plan.block_size)
        self.lost_checkpoint = False
        with reading(folder):
            try:
                self.load_checkpoint()
            except (FileNotFoundError, SafetensorError, ValueError):
                if record.has_weights:
                    self.load_saved_weights()
        self.optimiser.load(self.optimiser.weights)

    def load_checkpoint(self) -> None:
        tensors, state = read_tensors(self.folder / CHECKPOINT)
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors.get(name, tensor))  # format 1 has no row_variance
        self.state = State(**state)

    def load_saved_weights(self) -> None:
        """Without a checkpoint only the optimiser's memory is lost, and it soon returns."""
        record, self.lost_checkpoint = self.record, True
        self.optimiser.start_from(read_tensors(self.folder / WEIGHTS)[0])
        step = record.history[-1][0] if record.step is None else record.step
        self.state = state = State(step, self.notes.get("elapsed", 0.0))
        state.progress = self.plan.progress(step, state.elapsed)
        state.history = [row for row in record.history if row[0] < step]
        self.evaluate(record.config["block_size"])

    def run(self, spent: float, interrupted: Callable[[], bool]) -> Iterator[State]:
        """Yields after each step. `spent` seconds have gone on getting here."""
        state, plan, team = self.state, self.plan, self.team
        saved, pause = time.perf_counter(), 0.0
        started = saved - state.elapsed - spent
        warm_by = state.elapsed * (1 - START_UP_SHARE) + (plan.seconds or math.inf) * START_UP_SHARE
        if team.leads and not state.history:
            self.evaluate(plan.context(0))
            self.save(plan.context(0))
        while state.progress < 1:
            context, warm = plan.context(state.progress), self.stepper.warm
            self.step(context)
            state.elapsed = time.perf_counter() - started
            if not warm and (over := state.elapsed - warm_by) > 0:
                started, state.elapsed = started + over, warm_by
                state.uncounted += over
            news = plan.progress(state.step, state.elapsed), interrupted()
            state.progress, stop = team.leaders(news)
            if team.leads and (due := self.is_due()):
                self.evaluate(context)
            if stop and state.progress < 1:
                if team.leads:
                    with uninterrupted():
                        best = self.save(context)
                    self.settle(best)
                return
            now = time.perf_counter()
            if team.leads and (due and now - saved >= pause or now - saved > SAVE_EVERY):
                with suppress(PermissionError):  # a file is held open: the next save will do
                    self.save(context)
                saved = time.perf_counter()
                pause = (saved - now) / SAVING_SHARE if plan.seconds else 0.0
            yield state

    def step(self, context: int) -> None:
        state, plan, team = self.state, self.plan, self.team
        self.seed(f"step {state.step} rank {team.rank}")
        x, y = map(team.share, self.reader.batch(state.step, context))
        loss = team.mean(self.stepper(x, y, plan.rate(state.step, state.progress)))
        state.step += 1
        state.losses.append(self.finite(loss))

    def is_due(self) -> bool:
        """At even intervals, and in between if the text is so short that a turn could be missed."""
        state, plan = self.state, self.plan
        last = state.history[-1][0]
        passes = (state.step - last) * plan.batch_size * plan.block_size / len(self.train_data)
        may_turn = passes >= 2 and state.step >= 2 * last
        return may_turn or int(state.progress * EVALUATIONS) > int(state.evaluated * EVALUATIONS)

    def loss_on(self, data: Tensor, context: int, at_most: int | None) -> float:
        """Of the averaged weights."""
        self.optimiser.load(self.optimiser.average)
        loss = validation_loss(self.stepper.model, data, context, at_most=at_most)
        self.optimiser.load(self.optimiser.weights)
        return self.finite(loss)

    def present(self, context: int) -> Candidate:
        held_out = self.loss_on(self.held_out, context, None) if self.plan.held_out else 0.0
        val_loss = self.loss_on(self.val_data, context, self.plan.estimate_tokens)
        return Candidate(self.optimiser.average, self.state.step, context, held_out, val_loss)

    def evaluate(self, context: int) -> None:
        """Adds a row to the history, and keeps the averaged weights unless they overfit."""
        state, now = self.state, self.present(context)
        losses = state.losses or [self.loss_on(self.train_data, context, self.plan.estimate_tokens)]
        state.history.append((state.step, sum(losses) / len(losses), now.val_loss))
        if now.held_out_loss <= state.kept_loss:
            self.kept.copy_(now.weights)
            state.kept_step, state.kept_context, state.kept_loss = now[1:4]
        state.evaluated, state.losses = state.progress, []

    def best(self, context: int) -> Candidate:
        """Between evaluations the present weights compete too, but leave no trace in the state.

        So a stop saves the best that there is, and yet changes nothing about how the run ends.
        """
        state = self.state
        val_loss = next(val for step, _, val in state.history if step == state.kept_step)
        kept = Candidate(self.kept, state.kept_step, state.kept_context, state.kept_loss, val_loss)
        if state.step == state.history[-1][0]:
            return kept
        return min(self.present(context), kept, key=lambda each: each.held_out_loss)

    def save(self, context: int) -> Candidate:
        """Each file is whole at every moment, and the checkpoint alone is enough to go on from."""
        record, best = self.record, self.best(context)
        write_tensors(self.folder / CHECKPOINT, self.tensors(), asdict(self.state))
        record.val_loss, record.estimated = best.val_loss, True
        self.write(best)
        return best

    def write(self, best: Candidate) -> None:
        record, self.notes["elapsed"] = self.record, self.state.elapsed
        record.history, record.step = self.state.history, best.step
        record.config["block_size"] = best.context
        record.write(self.folder, self.optimiser.state_dict_of(best.weights))

    def settle(self, best: Candidate) -> float:
        """Gives the weights a full measurement, samples and a plot. Returns the first's time."""
        state, record, started = self.state, self.record, time.perf_counter()
        model = self.model_of(best.weights, best.context).to(self.team.device)
        note_loss(record, model, self.val_data, self.plan.final_tokens)
        seconds = time.perf_counter() - started
        if state.progress >= 1 and best.step == state.step:
            state.history[-1] = (state.step, state.history[-1][1], record.val_loss or 0.0)
        self.write(best)
        write_atomically(self.folder / "after.txt", self.sample(model.cpu()))
        if not (self.folder / "before.txt").exists():
            write_atomically(self.folder / "before.txt", self.sample(self.untrained().eval()))
        write_plot(self.folder, record)
        return seconds

    def finish(self) -> dict[str, Any]:
        """Completes the folder, and returns the result."""
        state, record = self.state, self.record
        measuring = self.settle(self.best(self.plan.block_size))
        result = {
            "val_loss": record.val_loss,
            "estimated": record.estimated,
            "steps": state.step,
            "kept_step": record.step,
            "seconds": state.elapsed + state.uncounted + measuring,
        }
        # The path of the text is dropped: only resuming needs it, and a finished run gets shared.
        record.training = {"request": asdict(self.request), "plan": asdict(self.plan)}
        record.training["result"] = result
        record.write(self.folder)
        tidy(self.folder)
        return result

    def tensors(self) -> dict[str, Tensor]:
        return {**self.optimiser.state(), "kept": self.kept}

    def new_model(self, block_size: int) -> Any:
        return replace(self.record, config={**self.record.config, "block_size": block_size}).build()

    def model_of(self, weights: Tensor, context: int) -> Any:
        """In float32, on the CPU."""
        model = self.new_model(context)
        model.load_state_dict(self.optimiser.state_dict_of(weights))
        return model.eval()

    def untrained(self) -> Any:
        self.seed("weights")
        return self.new_model(self.plan.block_size)

    def sample(self, model: Any) -> str:
        self.seed("sample")
        return "".join(write(model, CharTokenizer(self.record.vocabulary)))

    def seed(self, purpose: str) -> int:
        """Each step has a seed of its own, so resuming needs no generator's state."""
        seed = zlib.crc32(f"{self.request.seed} {purpose}".encode())
        torch.default_generator.manual_seed(seed)  # far quicker than torch.manual_seed
        if self.team.device.type != "cpu":
            torch.get_device_module(self.team.device).manual_seed(seed)
        return seed

    def finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            message = f"The loss became {loss} at step {self.state.step}, so training stopped."
            if self.record.step is not None:
                message += f" {self.folder} keeps the weights of step {self.record.step}."
            raise CourseError(message)
        return loss

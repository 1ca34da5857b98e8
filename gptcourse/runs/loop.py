"""The fast training loop, which can be stopped at any moment and picked up again."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.runs.evaluation import baselines, validation_loss
from gptcourse.runs.folder import WEIGHTS, History, Record, reading, write_plot
from gptcourse.runs.plan import Plan, Request
from gptcourse.runs.sampling import write
from gptcourse.runs.stepping import Stepper
from gptcourse.runs.team import Team
from gptcourse.runs.tensors import read_tensors, write_tensors
from solutions.batching import get_batch, split_data
from solutions.tokenizer import CharTokenizer

CHECKPOINT = "checkpoint.safetensors"
EVALUATIONS = 20
SAVE_EVERY = 30.0  # seconds, and at each evaluation


@dataclass
class State:
    """All that a checkpoint holds besides tensors."""

    step: int = 0
    elapsed: float = 0.0
    progress: float = 0.0
    evaluated: float = 0.0  # the progress at the last evaluation
    losses: list[float] = field(default_factory=list)  # of the batches since then
    history: History = field(default_factory=list)
    kept_step: int = 0  # the weights to keep: their step, context and held-out loss
    kept_context: int = 0
    kept_loss: float = math.inf


def tidy(folder: Path) -> None:
    """Removes what a finished run no longer needs: its checkpoint, and writes that were killed."""
    for path in (folder / CHECKPOINT, *folder.glob(".*.partial")):
        path.unlink(missing_ok=True)


class Training:
    """The run that `record` describes, from its checkpoint if the folder has one."""

    def __init__(self, folder: Path, record: Record, data: Tensor, team: Team) -> None:
        assert record.training is not None
        self.folder, self.record, self.team = folder, record, team
        self.request = Request(**record.training["request"])
        self.plan = plan = Plan(**record.training["plan"])
        self.train_data, self.val_data = split_data(data)
        if plan.held_out:  # from the middle: a text's two ends are the least like the rest
            middle = len(self.train_data) // 2
            start, self.held_out, end = self.train_data.tensor_split(
                [middle, middle + plan.held_out]
            )
            self.train_data = torch.cat([start, end])

        self.seed("weights")
        self.stepper = Stepper(self.new_model(plan.block_size), plan, self.request, team)
        self.optimiser = self.stepper.optimiser
        self.kept = self.optimiser.weights.clone()
        self.state = State(kept_context=plan.block_size)
        if (folder / CHECKPOINT).exists():
            with reading(folder):
                tensors, state = read_tensors(folder / CHECKPOINT)
                for name, tensor in self.tensors().items():
                    tensor.copy_(tensors[name])
                self.state = State(**state)
            self.optimiser.load(self.optimiser.weights)

    def run(self, spent: float, interrupted: Callable[[], bool]) -> Iterator[State]:
        """Yields after each step. `spent` seconds of the budget have gone on getting here."""
        state, plan, team = self.state, self.plan, self.team
        saved = time.perf_counter()
        started = saved - (state.elapsed or spent)
        if team.leads and not state.history:
            write_atomically(self.folder / "before.txt", self.sample(self.kept_model()))
            self.evaluate(plan.context(0))
            self.save()
        while state.progress < 1:
            context = plan.context(state.progress)
            self.step(context)
            state.elapsed = time.perf_counter() - started
            news = plan.progress(state.step, state.elapsed), interrupted()
            state.progress, stop = team.leaders(news)
            due = int(state.progress * EVALUATIONS) > int(state.evaluated * EVALUATIONS)
            if team.leads and due:
                self.evaluate(context)
            if team.leads and (due or stop or time.perf_counter() - saved > SAVE_EVERY):
                self.save()
                saved = time.perf_counter()
            if stop:
                return
            yield state

    def step(self, context: int) -> None:
        state, plan, team = self.state, self.plan, self.team
        self.seed(f"step {state.step} rank {team.rank}")
        windows = math.ceil(plan.batch_size * (plan.block_size // context) / team.size)
        x, y = get_batch(self.train_data, context, windows)
        loss = team.mean(self.stepper(x, y, plan.rate(state.step, state.progress)))
        state.step += 1
        state.losses.append(self.finite(loss))

    def evaluate(self, context: int) -> None:
        """Adds a row to the history, and keeps the averaged weights unless they overfit."""
        state, plan = self.state, self.plan

        def loss_on(data: Tensor, at_most: int | None = plan.estimate_tokens) -> float:
            return self.finite(validation_loss(self.stepper.model, data, context, at_most=at_most))

        self.optimiser.load(self.optimiser.average)
        train = sum(state.losses) / len(state.losses) if state.losses else loss_on(self.train_data)
        state.history.append((state.step, train, loss_on(self.val_data)))
        held_out = loss_on(self.held_out, at_most=None) if plan.held_out else 0.0
        if held_out <= state.kept_loss:
            self.kept.copy_(self.optimiser.average)
            state.kept_step, state.kept_context, state.kept_loss = state.step, context, held_out
        state.evaluated, state.losses = state.progress, []
        self.optimiser.load(self.optimiser.weights)

    def save(self) -> None:
        """Each file is whole at every moment, and the checkpoint alone is enough to go on from."""
        write_tensors(self.folder / CHECKPOINT, self.tensors(), asdict(self.state))
        write_tensors(self.folder / WEIGHTS, self.optimiser.state_dict_of(self.kept))
        self.record.history = self.state.history
        self.record.config["block_size"] = self.state.kept_context
        self.record.write(self.folder)

    def finish(self) -> dict[str, Any]:
        """Measures the kept weights in float32 and completes the folder. Returns the result."""
        state, plan, model = self.state, self.plan, self.kept_model()
        started = time.perf_counter()
        loss = validation_loss(model.to(self.team.device), self.val_data, at_most=plan.final_tokens)
        result = {
            "val_loss": loss,
            "estimated": plan.final_tokens < len(self.val_data),
            "steps": state.step,
            "kept_step": state.kept_step,
            "seconds": state.elapsed + time.perf_counter() - started,
        }
        overfits = state.kept_step < state.step
        if not overfits:
            state.history[-1] = (state.step, state.history[-1][1], loss)
        write_atomically(self.folder / "after.txt", self.sample(model))
        levels = baselines(self.train_data[:5_000_000], self.val_data[:500_000], self.vocab_size)
        write_plot(self.folder, state.history, levels, state.kept_step if overfits else None)
        # The path of the text is dropped: only resuming needs it, and a finished run gets shared.
        self.record.training = {"request": asdict(self.request), "plan": asdict(plan)}
        self.record.training["result"] = result
        self.save()
        tidy(self.folder)
        return result

    @property
    def vocab_size(self) -> int:
        return len(self.record.vocabulary)

    def tensors(self) -> dict[str, Tensor]:
        return {**self.optimiser.state(), "kept": self.kept}

    def new_model(self, block_size: int) -> Any:
        return replace(self.record, config={**self.record.config, "block_size": block_size}).build()

    def kept_model(self) -> Any:
        model = self.new_model(self.state.kept_context)
        model.load_state_dict(self.optimiser.state_dict_of(self.kept))
        return model.eval()

    def sample(self, model: Any) -> str:
        self.seed("sample")
        return "".join(write(model.cpu(), CharTokenizer(self.record.vocabulary)))

    def seed(self, purpose: str) -> None:
        """Each step has a seed of its own, so resuming needs no generator's state."""
        seed = zlib.crc32(f"{self.request.seed} {purpose}".encode())
        torch.default_generator.manual_seed(seed)  # far quicker than torch.manual_seed
        if self.team.device.type != "cpu":
            torch.get_device_module(self.team.device).manual_seed(seed)

    def finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            message = f"The loss became {loss} at step {self.state.step}, so training stopped."
            if self.state.history:
                message += f" {self.folder} keeps the weights of step {self.state.kept_step}."
            raise CourseError(message)
        return loss

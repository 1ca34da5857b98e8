"""Notebook 6's real run: how long it will take, and how it is going."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from IPython.display import HTML, DisplayHandle
from torch import Tensor, nn
from torch.optim import Optimizer

from gptcourse.lessons.demos import sample_text
from gptcourse.lessons.sizing import Plan
from gptcourse.runs import validation_loss
from gptcourse.runs.choosing import summary
from gptcourse.runs.console import interrupt_once
from gptcourse.runs.devices import keep_freed_memory, mixed_precision, when_memory_runs_out
from gptcourse.runs.folder import Saver
from gptcourse.views.curves import loss_figure
from gptcourse.views.output import show
from gptcourse.work import mine
from solutions.tokenizer import CharTokenizer

Row = tuple[int, float, float]
SAVE_EVERY = 30.0  # seconds
GLANCE = 16_384  # tokens of validation text, where all of it would take too long
SMALLER = "Lower the plan's batch_size, block_size, n_embd or n_layer."
run_saver = Saver  # as the notebook calls it


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


@contextmanager
def quick_steps(model: Any, n_embd: int) -> Iterator[None]:
    """Training steps get mixed precision. The weights and every measurement stay in float32."""
    forward, device = model.forward, next(model.parameters()).device

    def quick(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        with suppress(RuntimeError), mixed_precision(device, n_embd):
            return forward(*args, **kwargs)
        model.forward = forward  # a learner's layer may take nothing but float32
        return forward(*args, **kwargs)

    keep_freed_memory()
    with patch.object(model, "forward", quick):
        yield


@when_memory_runs_out(SMALLER)
def announce_time(plan: Plan, vocab_size: int, data: Tensor, device: torch.device) -> None:
    """Times a few steps of a spare model, and says what the whole plan will take."""
    my, loop, block_size = mine(quiet=True), plan.loop, plan.model["block_size"]
    model = my.GPT(vocab_size, **plan.model).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    # One whole batch of the full-size model would keep a CPU busy for many seconds.
    rows = max(1, 2048 // block_size) if device.type == "cpu" else loop["batch_size"]
    x, y = my.get_batch(data.to(device), block_size, min(rows, loop["batch_size"]))
    times = []
    with quick_steps(model, plan.model["n_embd"]):
        for _ in range(4):
            started = time.perf_counter()
            my.train_step(model, optimizer, x, y)
            times.append((time.perf_counter() - started) * loop["batch_size"] / len(x))
    evaluation_batches = 2 * loop["eval_iters"] * (loop["steps"] // loop["eval_every"] + 1)
    seconds = min(times) * (loop["steps"] + evaluation_batches / 3)  # forward is a third of a step
    print(
        f"{my.count_parameters(model):,} parameters, {loop['steps']:,} steps: "
        f"about {duration(seconds)} on this machine's {device.type.upper()}."
    )


class ProgressBar:
    """Counts an optimizer's steps. `update` fits `register_step_post_hook`."""

    def __init__(self, steps: int) -> None:
        self.steps, self.done = steps, 0
        self.started = self.drawn = time.perf_counter()
        self.handle = DisplayHandle()
        self.handle.display(self.html("measuring the starting loss"))

    def html(self, status: str) -> HTML:
        bar = f'<progress value="{self.done}" max="{self.steps}" style="width:20em"></progress>'
        return HTML(f"{bar} step {self.done:,} of {self.steps:,}: {status}")

    def update(self, *_: Any) -> None:
        self.done += 1
        if (now := time.perf_counter()) - self.drawn > 0.5:
            self.drawn = now
            left = (now - self.started) * (self.steps / self.done - 1)
            self.handle.update(self.html(f"about {duration(left)} left"))

    def close(self) -> None:
        outcome = "finished in" if self.done == self.steps else "stopped after"
        self.handle.update(self.html(f"{outcome} {duration(time.perf_counter() - self.started)}"))


def watch(
    rows: Iterable[Row],
    model: nn.Module,
    optimizer: Optimizer,
    steps: int,
    baselines: Any,
    save: Saver,
) -> list[Row]:
    """Draws a run as it goes, saves it, and returns its history, also when it is interrupted.

    It saves now and then while the run improves, so that a dead kernel loses little.
    If the run overfits or diverges, the model gets back the weights of its best evaluation.
    """
    history: list[Row] = []
    bar, picture = ProgressBar(steps), None
    hook = optimizer.register_step_post_hook(bar.update)
    best_loss, best = math.inf, (0, copy.deepcopy(model.state_dict()))
    saved = time.perf_counter()
    with interrupt_once() as no_more_interrupts, when_memory_runs_out(SMALLER):
        try:
            with quick_steps(model, save.record.config["n_embd"]):
                for step, train_loss, val_loss in rows:
                    history.append((int(step), float(train_loss), float(val_loss)))
                    if val_loss < best_loss:
                        best_loss, best = val_loss, (int(step), copy.deepcopy(model.state_dict()))
                        if step > 0 and time.perf_counter() - saved > SAVE_EVERY:
                            with suppress(PermissionError):  # a file is held: try next time
                                save(history, step=int(step), at_most=GLANCE)
                            saved = time.perf_counter()
                    picture = show(loss_figure(history, baselines, steps=steps), replacing=picture)
                    if not math.isfinite(train_loss):
                        break
        except KeyboardInterrupt:
            if not bar.done:
                raise
        finally:  # whatever ended the run, what it learned is kept
            no_more_interrupts()
            hook.remove()
            bar.close()
            if history and bar.done > history[-1][0]:  # stopped between two evaluations
                glance = partial(validation_loss, model, at_most=GLANCE)
                history.append((bar.done, glance(save.train_data), glance(save.val_data)))
                show(loss_figure(history, baselines, steps=steps), replacing=picture)
            if bar.done:
                save_the_better(history, model, bar.done, best, save)
    return history


def save_the_better(
    history: list[Row], model: Any, step: int, best: tuple[int, dict[str, Tensor]], save: Saver
) -> None:
    """Of the present weights and those of the best evaluation, judged on the same windows."""
    if best[0] < step:
        latest = copy.deepcopy(model.state_dict())
        latest_loss = validation_loss(model, save.val_data, at_most=GLANCE)
        model.load_state_dict(best[1])
        if latest_loss <= 1.005 * validation_loss(model, save.val_data, at_most=GLANCE):
            model.load_state_dict(latest)
        else:
            step = best[0]
            print(f"The model got worse after step {step:,}, so those weights are kept.")
    tokenizer = CharTokenizer(save.record.vocabulary)
    start = save.before[:1] or tokenizer.chars[0]
    save(history, step=step)
    print("Saved in", summary(save.add_sample(sample_text(model, tokenizer, start)), save.record))

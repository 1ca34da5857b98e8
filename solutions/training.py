"""Stage 6: the training loop."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from solutions.batching import get_batch
from solutions.model import GPT


def train_step(model: GPT, optimizer: Optimizer, x: Tensor, y: Tensor) -> float:
    """Updates the model once, from one batch. Returns the batch's loss before the update."""
    # BEGIN SOLUTION
    _, loss = model(x, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
    # END SOLUTION


def estimate_loss(model: GPT, data: Tensor, batch_size: int, iters: int = 200) -> float:
    """The mean loss over `iters` random batches, with dropout and gradients off.

    Leaves the model in the mode in which it found it.
    """
    # BEGIN SOLUTION
    was_training = model.training
    model.eval()
    total = 0.0
    with torch.no_grad():
        for _ in range(iters):
            _, loss = model(*get_batch(data, model.block_size, batch_size))
            total += loss.item()
    model.train(was_training)
    return total / iters
    # END SOLUTION


def train(
    model: GPT,
    optimizer: Optimizer,
    train_data: Tensor,
    val_data: Tensor,
    steps: int,
    batch_size: int,
    eval_every: int = 100,
    eval_iters: int = 20,
    scheduler: LRScheduler | None = None,
) -> Iterator[tuple[int, float, float]]:
    """Makes `steps` updates in training mode, and steps any scheduler after each.

    Yields (step, train_loss, val_loss), where step counts the updates made so far:
    at step 0, at every multiple of `eval_every`, and after the last update.
    """
    # BEGIN SOLUTION
    model.train()
    for step in range(steps + 1):
        if step > 0:
            x, y = get_batch(train_data, model.block_size, batch_size)
            train_step(model, optimizer, x, y)
            if scheduler is not None:
                scheduler.step()
        if step % eval_every == 0 or step == steps:
            train_loss = estimate_loss(model, train_data, batch_size, eval_iters)
            val_loss = estimate_loss(model, val_data, batch_size, eval_iters)
            yield step, train_loss, val_loss
    # END SOLUTION


def best_step(history: list[tuple[int, float, float]]) -> int:
    """The step with the lowest validation loss, from the rows that `train` yields."""
    # BEGIN SOLUTION
    step, _, _ = min(history, key=lambda row: row[2])
    return step
    # END SOLUTION

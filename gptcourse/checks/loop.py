"""Stage 6: the loop, and the history that it yields."""

import itertools
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import torch

from gptcourse.checks.crashes import describe
from gptcourse.checks.findings import blaming, require
from gptcourse.checks.probes import call, close, number, run
from gptcourse.checks.registry import checks
from gptcourse.checks.spies import Descent, Pass, Schedule, Spy
from gptcourse.checks.training import BLOCK_SIZE, B, V, check_estimate, check_update

CUT = 70  # ids below this are training data


def rows_of(rows: Any, model: Spy, limit: int) -> list[tuple[Any, int, list[Pass]]]:
    """Each row, with the number of updates so far and the passes since the previous row."""
    require(
        isinstance(rows, Iterator),
        "O-not-generator",
        f"it returns {describe(rows)}, and only when all is over.\n`yield` each row as soon as it "
        "is measured, so that the plot can follow the training.",
    )
    found, start = [], 0

    def train() -> None:
        nonlocal start
        for row in itertools.islice(rows, limit):
            found.append((row, len(model.updates), model.passes[start:]))
            start = len(model.passes)

    run(train)
    for row, _, _ in found:
        require(
            isinstance(row, tuple | list) and len(row) == 3 and number(row[0]) % 1 == 0,
            "O-row",
            f"each row should be (step, train_loss, val_loss), but one is {describe(row)}.",
        )
    return found


def check_row(row: Any, passes: list[Pass], batch_size: int, iters: int) -> None:
    measured = [seen for seen in passes if not seen.backwards and seen.updates == row[0]]
    train = [seen for seen in measured if seen.idx.max() < CUT]
    val = [seen for seen in measured if seen.idx.max() >= CUT]
    losses = [number(loss) for loss in row[1:]]
    require(
        not any(seen.backwards and close(seen.loss, losses[0]) for seen in passes) or train,
        "O-batch-loss",
        "the training loss is that of the last batch, which is noisy and has dropout on.\nMeasure "
        "both losses in the same way, with `estimate_loss`.",
    )
    require(
        train and val,
        "E-same-split",
        f"at step {row[0]}, the loss on `{'val' if train else 'train'}_data` is not measured.\n"
        "Each row needs a fresh `estimate_loss` on each of the two parts.",
    )
    require(
        not close(losses[::-1], [fmean(seen.loss for seen in part) for part in (train, val)]),
        "O-losses-swapped",
        "the two losses have changed places.\nA row is (step, train_loss, val_loss).",
    )
    with blaming("O-eval-iters", "`estimate_loss` needs `batch_size` and then `eval_iters`.",
                 "it should measure"):  # fmt: skip
        check_estimate(row[1], train, batch_size, iters)
        with blaming("E-carry-over", "the validation loss is off. Does its total start from 0?",
                     "not the mean"):  # fmt: skip
            check_estimate(row[2], val, batch_size, iters)


def check_run(train: Any, steps: int, every: int, scheduled: bool, training: bool) -> None:
    model, iters = Spy(V, BLOCK_SIZE).train(training), 4
    optimizer, before = Descent(model), model.head.bias.detach().clone()
    schedule = Schedule(optimizer)
    data = torch.arange(CUT), torch.arange(CUT, V)
    args = model, optimizer, *data, steps, B, every, iters, schedule if scheduled else None
    found = rows_of(run(train, *args), model, limit=steps + 3)
    setting, made = f"with steps={steps} and eval_every={every}", len(model.updates)
    yours, expected = [row[0] for row, _, _ in found], sorted({*range(0, steps, every), steps})
    listing = f"{setting}, it yields the steps {yours}, but should yield {expected}."
    require(
        len(found) < steps + 3, "X-endless", f"{listing}\nIt goes on and on: what ends the loop?"
    )
    require(
        made or close(before, model.head.bias, 0),
        "O-new-optimizer",
        "the weights change, but not through the optimizer that you were given.\nUse that one.",
    )
    require(
        made == steps,
        "O-update-count",
        f"{setting}, it makes {made} updates.\nCheck the loop's range, and that the update happens "
        "in every round. The row for step 0 comes before any update.",
    )
    for update in range(steps):
        check_update(model, update)
    batches = [seen.idx for seen in model.passes if seen.backwards]
    for failed, diagnosis, message in [
        (any(x.max() >= CUT for x in batches), "O-train-on-val",
         "some updates learn from `val_data`, so its loss no longer measures anything.\nDraw the "
         "training batches from `train_data`."),
        (any(x.shape != (B, BLOCK_SIZE) for x in batches), "O-batch-shape",
         f"the batches are {tuple(batches[0].shape)}, but should be {(B, BLOCK_SIZE)}.\n"
         "`get_batch` takes (data, model.block_size, batch_size), in that order."),
        (steps > 2 and all(x.equal(batches[0]) for x in batches[1:3]), "O-one-batch",
         "the updates use the same batch again and again.\nDraw a new one inside the loop."),
        (0 not in yours and yours == expected[1:], "O-no-first-row",
         f"{listing}\nThe first row shows the model before any update."),
        (yours == expected[:-1], "O-no-last-row",
         f"{listing}\nThe last update needs a row, even between multiples of `eval_every`."),
        (yours == [*expected, steps], "O-last-row-twice",
         f"{listing}\nThe last step can be a multiple of `eval_every` too."),
        (any(row[0] != updates for row, updates, _ in found), "O-step-label",
         f"the rows for steps {yours} come after {[n for _, n, _ in found]} updates.\nA row's step "
         "is the number of updates made so far."),
        (yours != expected, "O-rows", f"{listing}\nCheck the condition round your `yield`."),
        (scheduled and schedule.steps == list(range(steps)), "O-scheduler-early",
         "the scheduler steps before the update, so its first rate is skipped.\nStep it after."),
        (scheduled and schedule.steps != list(range(1, steps + 1)), "O-scheduler",
         f"in {steps} updates, the scheduler steps {len(schedule.steps)} times.\nIt should step "
         "once after each update."),
    ]:  # fmt: skip
        require(not failed, diagnosis, message)
    for row, _, passes in found:
        check_row(row, passes, B, iters)


@checks(
    "train",
    "You have the parts: `get_batch`, `train_step` and `estimate_loss`. What is left is when to "
    "call each. List the rows that you expect for steps=5 and eval_every=2.",
    "That run makes 5 updates, and yields at steps 0, 2, 4 and 5. Each row is an int and two "
    "floats.",
    "Call `model.train()`, then loop over `range(steps + 1)`. Update, and step the scheduler, "
    "unless the step is 0. Then `yield` if `step % eval_every == 0` or it is the last.",
)
def check_train(train: Any) -> None:
    check_run(train, steps=7, every=3, scheduled=True, training=True)
    check_run(train, steps=4, every=2, scheduled=False, training=False)
    check_run(train, steps=2, every=5, scheduled=True, training=True)
    check_run(train, steps=2, every=1, scheduled=True, training=True)


@checks(
    "best_step",
    "Find the row with the lowest validation loss, and then read its step.",
    "Each row is (step, train_loss, val_loss). You compare the third entries, and return a first.",
    "`min(history, key=...)` returns the row for which the key is smallest.",
)
def check_best_step(best_step: Any) -> None:
    steps, train = [0, 50, 100, 150, 200, 230], [14.1, 13.2, 12.4, 11.5, 10.6, 10.9]
    for val in (
        [14.2, 13.0, 13.3, 12.7, 13.1, 13.6],
        [2.1, 2.5, 2.4, 2.9, 3.0, 3.3],
        [4.2, 3.0, 2.4, 1.944, 2.1, 1.94],
    ):
        history = list(zip(steps, train, val, strict=True))
        given, best = history.copy(), val.index(min(val))
        result = call(best_step, given)
        require(
            given == history,
            "X-changes-input",
            "it changes the history that it is given.\n`sorted` and `min` leave a list as it is.",
        )
        require(
            not isinstance(result, tuple | list),
            "O-best-row",
            f"it returns {describe(result)}.\nReturn only the step.",
        )
        if (result := number(result)) == steps[best]:
            continue
        evidence = f"For {history} it returns {result:g}, not {steps[best]}."
        for wrong, diagnosis, message in [
            (best, "O-best-index", "it returns the row's place in the list, not its step."),
            (min(val), "O-best-loss", "it returns the lowest loss, not its step."),
            (200, "O-best-train", "it goes by the training loss, which mostly just keeps falling."),
            (result, "O-best-other", "that step's validation loss is not the lowest. Compare the "
             "third entries of all the rows, the first and the last included."),
        ]:  # fmt: skip
            require(result != wrong, diagnosis, f"{message}\n{evidence}")

"""Stage 2: examples and their loss."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gptcourse.checks.findings import advise, advisory, blaming, require
from gptcourse.checks.loss import check_loss
from gptcourse.checks.probes import (
    call,
    close,
    other_sizes,
    pair,
    same_gradients,
    suggest_guard,
    suggest_seeded,
    tensor,
    unless_slow,
)
from gptcourse.checks.registry import checks

B, T, V = 3, 7, 11


def check_split(result: Any, data: Tensor, fraction: float) -> None:
    parts = [tensor(part) for part in pair(result, "(train, validation)")]
    require(
        not any(part.is_floating_point() and part.numel() for part in parts),
        "D-dtype",
        "the ids have become floats, which no table can look up.\nA slice keeps their type.",
    )
    train, val = (part.tolist() for part in parts)
    whole, cut = data.tolist(), fraction * len(data)
    sizes = f"Of {len(whole)} tokens, at {fraction}, train has {len(train)} and val {len(val)}."
    require(
        isinstance(train, list) and isinstance(val, list),
        "X-shape",
        "one of the parts is a single token.\nA slice needs its colon.",
    )
    for failed, diagnosis, message in [
        (set(train) & set(val), "D-split-overlap",
         "some tokens are in both parts, so validation would reward memorising.\n"
         "One slice must start exactly where the other stops."),
        (len(train + val) < len(whole), "D-split-gap",
         "some tokens are in neither part.\nA slice stops just before its end, so the same "
         "number can end one slice and start the next."),
        (abs(len(val) - cut) < 1, "D-split-flipped",
         "the parts have each other's sizes.\nThe first result is for training."),
        (val + train == whole and train and val, "D-split-order",
         "the training part comes from the end of the data.\nIt should be the start."),
        (train + val != whole, "D-shuffle-tokens",
         "the tokens are no longer in order, so there is nothing left to predict.\n"
         "Cut the data once, and shuffle nothing."),
        (abs(len(train) - cut) >= 1, "D-split-fraction",
         f"the cut should come after about {cut:.0f} tokens.\n"
         "Work it out from `train_fraction` and the length of `data`."),
    ]:  # fmt: skip
        require(not failed, diagnosis, message.replace("\n", f"\n{sizes}\n"))


@checks(
    "split_data",
    "Find the one position at which to cut. Nothing is shuffled.",
    "With 100 tokens and a fraction of 0.9, you return two tensors, of shapes (90,) and (10,).",
    "`data[:cut]` and `data[cut:]` share nothing and lose nothing. `cut` must be an int.",
)
def check_split_data(split_data: Any) -> None:
    data = torch.randperm(103) + 300
    check_split(call(split_data, data), data, 0.9)
    for length, fraction in ((47, 0.6), (103, 0.755), (1003, 0.25)):
        data = torch.randperm(length)
        check_split(call(split_data, data, fraction), data, fraction)


def window_starts(get_batch: Any, data: Tensor, B: int, T: int) -> list[int]:
    """Checks one batch from `data`, whose tokens all differ, and says where its rows start."""
    x, y = (tensor(part) for part in pair(call(get_batch, data, T, B), "(x, y)"))
    shapes = f"x is {tuple(x.shape)} and y is {tuple(y.shape)}, but both should be {(B, T)}."
    if not x.shape == y.shape == (B, T):
        for failed, diagnosis, message in [
            (x.shape == (T, B), "D-time-first",
             "the axes are the wrong way round.\nEach row is one window of block_size tokens."),
            (x.shape == (B * T,), "D-cat",
             "the windows are joined end to end.\n`cat` lengthens an axis; `stack` adds one."),
            (x.shape == (B, T) and y.numel() == B, "D-single-target",
             "each window has only one target.\nEvery token of x needs the token after it."),
            ({x.shape, y.shape} & {(B, T - 1), (B, T + 1)}, "D-short",
             "a window is one token too short or too long.\nIf a slice starts one later, it must "
             "also end one later."),
            (True, "X-shape", "the batch has the wrong shape.\nThat is (batch_size, block_size)."),
        ]:  # fmt: skip
            require(not failed, diagnosis, message.replace("\n", f"\n{shapes}\n"))
    require(
        x.dtype == y.dtype == data.dtype,
        "D-dtype",
        f"x holds {x.dtype} and y holds {y.dtype}, but `data` holds {data.dtype}.\nIds must keep "
        "their type to be looked up in a table. `torch.zeros` and `torch.Tensor` make floats.",
    )
    require(
        torch.isin(x, data).all(),
        "D-not-data",
        "x holds numbers that are not in `data`.\nAre they positions? Use them to index `data`.",
    )
    require(
        not close(y, x + 1, 0),
        "D-plus-one",
        "y is x with 1 added to each id.\nAdd the 1 to the positions, before you index `data`.",
    )
    require(torch.isin(y, data).all(), "D-not-data", "y holds numbers that are not in `data`.")
    at_x, at_y = ((part[..., None] == data).int().argmax(-1) for part in (x, y))
    places = f"A row of x is from positions {at_x[0].tolist()}, its y from {at_y[0].tolist()}."
    shifts = set((at_y - at_x).flatten().tolist())
    for failed, diagnosis, message in [
        ((at_x.diff() != 1).any(), "D-not-window",
         "a row of x is not a run of neighbouring tokens.\nDraw one start for each row, and take "
         "the block_size tokens from there."),
        (shifts == {0}, "D-no-shift",
         "y equals x, so the model would learn to copy its input.\nEach target is one token on."),
        (shifts == {-1}, "D-backwards",
         "y is one token behind x, so the model can already see the answer.\nAre the two swapped?"),
        (shifts == {2}, "D-shift-two", "y is two tokens ahead of x.\nIt should be one."),
        (T > 1 and shifts in ({T}, {T + 1}), "D-shift-block",
         "y is the window after x.\nIt should overlap x, only one token further on."),
        (shifts != {1} and (at_y.diff() == 1).all(), "D-two-draws",
         "x and y come from different places.\nDraw the starts once, and use them for both."),
        (shifts != {1}, "D-targets",
         "not every target is the token that follows in `data`.\nThe last target of a row lies "
         "beyond x, so read y from `data` too."),
    ]:  # fmt: skip
        require(not failed, diagnosis, message.replace("\n", f"\n{places}\n"))
    if not (x.is_contiguous() and y.is_contiguous()):
        advise("D-strided", "`.view` fails on your batches, unless you make them `.contiguous()`.")
    return at_x[:, 0].tolist()


@checks(
    "get_batch",
    "Make one window first. If x starts at position i, where does y start, and how late can i be?",
    "You need batch_size random starts, each from 0 to len(data) - block_size - 1. Each gives a "
    "row of x and a row of y, both (block_size,).",
    "`torch.randint(high, (batch_size,))` draws starts below `high`. Slice `data` at each, and "
    "`torch.stack` the slices.",
)
def check_get_batch(get_batch: Any) -> None:
    overrun = partial(
        blaming,
        "D-overrun",
        "a window can run off the end of the data. The last start must leave room for block_size "
        "tokens and one more target. (`random.randint` includes its end; `torch.randint` doesn't.)",
    )
    data = 2 * torch.randperm(5000) + 300
    with overrun(when="out of bounds|stack expects"):
        batches = [window_starts(get_batch, data, B, T) for _ in range(16)]
    starts = sum(batches, [])
    require(
        len(set(map(tuple, batches))) > 1,
        "D-reseed",
        f"every call returns the same batch, with windows that start at {batches[0]}.\nThe model "
        "would see nothing else. Draw the starts at random, and don't set a seed in here.",
    )
    require(
        len({batch[1] - batch[0] for batch in batches}) > 1,
        "D-same-row",
        f"one random number decides the whole batch: its rows start at {batches[0]}.\n"
        "Draw a start for each row.",
    )
    require(
        min(starts) < len(data) / 2 < max(starts),
        "D-narrow",
        f"of {len(data)} tokens, the windows only start from {min(starts)} to {max(starts)}.\n"
        "Any start that leaves room for a window should be possible.",
    )
    with unless_slow():
        last = tensor(call(get_batch, torch.arange(10**6), T, 16)[0]).max()
        require(
            last > 200_000,
            "D-narrow",
            f"of a million tokens, it reads none after {last}.\nThe limit depends on `len(data)`.",
        )
    with other_sizes("a batch of one window"):
        window_starts(get_batch, data, 1, 4)
    with other_sizes("windows of one token"):
        window_starts(get_batch, data, 5, 1)
    with overrun(
        when="out of bounds|stack expects|must match|should be|sequence of|not a run|not every"
    ):
        batches = [window_starts(get_batch, data[: T + 6], B, T) for _ in range(70)]
    if any(len(set(batch)) < B for batch in batches):  # so it is free to repeat a window
        with other_sizes("more rows than there are tokens"):
            window_starts(get_batch, data[: T + 6], 20, T)
    seen = set(sum(batches, []))
    missed = sorted(set(range(6)) - seen)
    message = f"with {T + 6} tokens and a block_size of {T}, no window ever starts at {missed}."
    require(
        set(missed) <= {0, 5}, "D-narrow", f"{message}\nHow late can a window start, and still fit?"
    )
    if missed:
        advise("D-underrun", f"{message} One would fit: `torch.randint` excludes its upper end.")
    else:
        with other_sizes("data that holds just one window"):
            window_starts(get_batch, data[: T + 1], 1, T)
    suggest_seeded(lambda: call(get_batch, data, T, B)[0])
    suggest_guard("D-too-small", "`data` is too short for a window", get_batch, data[:T], T, B)


@checks(
    "next_token_loss",
    "Every position of every window is one prediction, so there are B * T of them to average.",
    "`F.cross_entropy` takes logits of shape (N, vocab_size) and targets of shape (N,).",
    "Merge the first two axes of both with `reshape`. `F.cross_entropy` does the softmax, "
    "the logarithm and the mean by itself.",
)
def check_next_token_loss(next_token_loss: Any) -> None:
    def probe(B: int, T: int, V: int, spread: float = 2.0) -> None:
        logits = (spread * torch.randn(B, T, V)).requires_grad_()
        targets = torch.randperm(B * T).view(B, T) % V
        loss = call(next_token_loss, logits, targets)
        same_gradients(loss, check_loss(loss, logits, targets), {"`logits`": logits})

    probe(B, T, V)
    for sizes in ((1, 4, 5), (2, 1, 3), (2, 6, 6)):
        with other_sizes(f"logits of shape {sizes}"):
            probe(*sizes)
    with (
        advisory(),
        blaming("G-unstable", "very large logits break your loss. `log_softmax` copes with them."),
    ):
        probe(B, T, V, spread=200)

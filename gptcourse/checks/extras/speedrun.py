"""The speedrun's exercises."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gptcourse.checks.findings import require
from gptcourse.checks.probes import (
    Variant,
    call,
    close,
    diagnose,
    keeps_input,
    other_sizes,
    same_gradients,
    tensor,
)
from gptcourse.checks.registry import checks
from solutions.extras.modern import rotary_angles

B, T, C = 2, 5, 8


def evened(
    updates: Tensor,
    steps: int,
    size: Any = lambda x: x.norm(dim=(1, 2), keepdim=True),
    square: Any = lambda gram: gram @ gram,
    stale: bool = False,
) -> Tensor:
    x = start = updates / size(updates)
    for _ in range(steps):
        gram = start @ start.mT if stale else x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * square(gram)) @ x
    return x


ITERATIONS: list[Variant] = [
    ("R-no-norm", {"size": lambda x: 1},
     "the matrices are not scaled down first.\nThe polynomial sends large strengths to infinity."),
    ("R-norm-stack", {"size": Tensor.norm},
     "the whole stack is divided by one norm.\nEach matrix has its own, over axes 1 and 2."),
    ("R-elementwise", {"square": lambda gram: gram * gram},
     "G is squared entry by entry.\nG² is a matrix product."),
    ("R-stale", {"stale": True}, "G is computed only once.\nEach step needs that of the new X."),
]  # fmt: skip


@checks(
    "orthogonalise",
    "Scale each matrix once, and then repeat the formula. Every product in it is `@`.",
    "The norms are (N, 1, 1). G is (N, rows, rows), and X stays (N, rows, columns).",
    "`updates.norm(dim=(1, 2), keepdim=True)` gives the norms, and `x @ x.mT` gives G.",
)
def check_orthogonalise(orthogonalise: Any) -> None:
    def probe(shape: tuple[int, ...], steps: int) -> None:
        updates = torch.randn(shape) / 4
        out = tensor(call(orthogonalise, updates, steps), shape, "(N, rows, columns)")
        recipe = f"This was with steps={steps}. Compare your three coefficients with the task's."
        same = partial(close, tolerance=2e-3)
        diagnose(out, partial(evened, updates, steps), ITERATIONS, recipe, same=same)

    probe((3, 4, 6), 5)
    probe((3, 4, 6), 2)
    with other_sizes("one tall matrix"):
        probe((1, 7, 3), 5)
    keeps_input(orthogonalise, torch.randn(3, 4, 6))
    require(
        call(orthogonalise, torch.zeros(2, 3, 4)).isfinite().all(),
        "R-zero",
        "a matrix of zeros gives NaN, and some gradients do start at 0.\nAdd 1e-7 to the norm.",
    )


def turned(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    partners: Any = lambda x: x.roll(x.shape[-1] // 2, dims=-1),
    signs: Any = 1,
) -> Tensor:
    return x * cos + signs * partners(x) * sin


TURNS: list[Variant] = [
    *(("R-partners", {"partners": partners},
       "the channels have the wrong partners.\nChannel i pairs with channel i + head_size / 2.")
      for partners in (lambda x: x, lambda x: x.flip(-1), lambda x: x.roll(1, -1),
                       lambda x: x.roll(C // 2),
                       lambda x: x.unflatten(-1, (-1, 2)).flip(-1).flatten(-2))),
    *(("R-sign", {"signs": signs}, "a sign is wrong.\n`sin` already has its minus signs.")
      for half in [torch.tensor([-1, 1]).repeat_interleave(C // 2)] for signs in (half, -half, -1)),
]  # fmt: skip


@checks(
    "rotate",
    "Each channel becomes itself times the cosine, plus its partner times the sine.",
    "You need a tensor of the shape of x in which the two halves of the last axis have changed "
    "places.",
    "`x.roll(head_size // 2, dims=-1)` swaps the halves, and so do `chunk` and `torch.cat`.",
)
def check_rotate(rotate: Any) -> None:
    def probe(shape: tuple[int, ...], variants: list[Variant]) -> None:
        x, angles = torch.randn(shape, requires_grad=True), rotary_angles(*shape[-2:])
        inputs = x, angles.cos(), angles.sin()
        out = tensor(call(rotate, *inputs), shape, "the shape of x")
        diagnose(out, partial(turned, *inputs), variants, "It is x * cos + partners * sin.")
        same_gradients(out, turned(*inputs), {"`x`": x})

    probe((B, 3, T, C), TURNS)
    with other_sizes("x of shape (3, 4)"):
        probe((3, 4), [])


def delayed(x: Tensor, by: int, way: int = 1, axis: int = 1, kept: float = 0) -> Tensor:
    places = torch.arange(x.shape[axis]) - way * by
    inside = ((places >= 0) & (places < len(places))).view(-1, *[1] * (2 - axis))
    return x.roll(way * by, dims=axis) * torch.where(inside, 1, kept)


DELAYS: list[Variant] = [
    ("R-wraps", {"kept": 1},
     "the first positions get the last ones, which leaks the future.\n`roll` wraps round."),
    ("R-forward", {"way": -1}, "each position gets a later one, which holds its own answer."),
    ("R-axis", {"axis": 2},
     "the channels move, not the positions.\n`F.pad` takes its pairs from the last axis back."),
]  # fmt: skip


@checks(
    "delay",
    "Put zeros in front, and cut as much off the end.",
    "Zeros of (B, by, C) and x together are (B, by + T, C). You want the first T positions.",
    "`torch.cat([zeros, x], dim=1)[:, :T]`, with zeros from `x.new_zeros(B, by, C)`.",
)
def check_delay(delay: Any) -> None:
    def probe(T: int, by: int) -> None:
        x = torch.randn(B, T, C, requires_grad=True)
        out = tensor(call(delay, x, by), x.shape, "(B, T, C)")
        diagnose(out, partial(delayed, x, by), DELAYS, "Position t gets x[:, t - by], or zeros.")
        if by < T:
            same_gradients(out, delayed(x, by), {"`x`": x})

    probe(T, 1)
    probe(T, 2)
    with other_sizes("one position and by=2"):
        probe(1, 2)


def mixed(x: Tensor, shares: Tensor, delays: tuple[int, ...] = (0, 1, 2)) -> Tensor:
    return torch.stack([shares[row] * delayed(x, by) for row, by in enumerate(delays)]).sum(dim=0)


@checks(
    "TokenShift",
    "The output is a sum of three terms, one for each row of `shares`.",
    "Each row is (n_embd,), and broadcasts against x or a delayed x, which are (B, T, n_embd).",
    "`torch.stack` the three rows, and wrap the result in `nn.Parameter`. The last term is "
    "`self.shares[2] * delay(x, 2)`.",
)
def check_token_shift(TokenShift: Any) -> None:
    shift, ramp = call(TokenShift, C), torch.linspace(0, 1, C)
    shares: Any = dict(shift.named_parameters()).get("shares")
    require(
        shares is not None and close(shares, torch.stack([1 - ramp, ramp, 0 * ramp])),
        "R-shares",
        "`self.shares` should be an nn.Parameter of (3, n_embd).\nIts rows start as: from 1 down "
        "to 0, from 0 up to 1, and all 0.",
    )
    shares.data.normal_()
    variants: list[Variant] = [
        ("R-delays", {"delays": delays},
         f"the rows of `shares` meet x delayed by {delays}.\nThey should meet (0, 1, 2).")
        for delays in ((0, 1), (0, 1, 1), (0, 2, 1), (2, 1, 0), (1, 2, 3), (0, 1, 3))
    ]  # fmt: skip
    x = torch.randn(B, T, C, requires_grad=True)
    out = tensor(call(shift, x), x.shape, "(B, T, n_embd)")
    diagnose(out, partial(mixed, x, shares), variants, "Add up row i times x delayed by i.")
    same_gradients(out, mixed(x, shares), {"`x`": x, "`shares`": shares})

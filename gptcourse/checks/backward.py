"""Stage 2: two steps of backpropagation, written by hand and compared with autograd."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional as F

from gptcourse.checks.findings import Mistake, blaming, require
from gptcourse.checks.probes import (
    Variant,
    call,
    close,
    diagnose,
    keeps_input,
    other_sizes,
    pair,
    tensor,
)
from gptcourse.checks.registry import checks


def by_hand(function: Any, *args: Tensor) -> Any:
    """Calls the answer with autograd's two entrances shut."""
    refusal = Mistake(
        "G-uses-autograd",
        "it asks autograd for the gradient, which the task rules out.\n"
        "Work it out from the arguments, with no `backward` and no `torch.autograd`.",
    )
    with (
        patch("torch.autograd.backward", side_effect=refusal),
        patch("torch.autograd.grad", side_effect=refusal),
    ):
        return call(function, *args)


def product_gradient(
    wrt: int,
    x: Tensor,
    weight: Tensor,
    grad_out: Tensor,
    arriving: Any = lambda grad_out, out: grad_out,
    result: Any = lambda gradient: gradient,
    turn: Any = lambda other: other,
) -> Tensor:
    """Autograd's gradient of x (0) or of weight (1). `turn` changes the other factor."""
    factors = [turn(x), weight] if wrt else [x, turn(weight)]
    factors[wrt] = factors[wrt].clone().requires_grad_()
    out = factors[0] @ factors[1]
    return result(torch.autograd.grad(out, factors[wrt], arriving(grad_out, out.detach()))[0])


def product_mistakes(name: str, other: str, N: int) -> list[Variant]:
    return [
        ("G-back-no-chain", {"arriving": lambda grad_out, out: torch.ones_like(out)},
         f"`{name}` leaves out `grad_out`, so it is the slope of `out` and not of the loss.\n"
         "The chain rule multiplies by the gradient that arrives."),
        ("G-back-out", {"arriving": lambda grad_out, out: out},
         f"`{name}` is made from `out`, where it needs the gradient of `out`.\nUse `grad_out`."),
        ("G-back-mean", {"result": lambda gradient: gradient / N},
         f"`{name}` is divided by N.\nThe loss's own mean is already in `grad_out`, so the "
         "examples' shares are simply added up."),
        ("G-back-sign", {"result": torch.neg},
         f"`{name}` has the wrong sign.\nA gradient points uphill. It is the step that subtracts."),
        ("G-back-reshape", {"turn": lambda t: t.reshape(t.mT.shape).mT},
         f"`{other}` is reshaped where it should be transposed.\n`reshape` and `view` give the "
         "right shape with the numbers in the wrong places. `.mT` swaps rows and columns."),
    ]  # fmt: skip


@checks(
    "linear_backward",
    "Each gradient is one matrix product: `grad_out` with the other factor of `x @ weight`, "
    "turned on its side.",
    "grad_x is (N, n_in), which is (N, n_out) @ (n_out, n_in). grad_weight is (n_in, n_out), "
    "which is (n_in, N) @ (N, n_out).",
    "`weight.mT` is (n_out, n_in), and goes to the right of `grad_out`. `x.mT` is (n_in, N), and "
    "goes to its left.",
)
def check_linear_backward(linear_backward: Any) -> None:
    def probe(N: int, n_in: int, n_out: int) -> None:
        given = torch.randn(N, n_in), torch.randn(n_in, n_out), torch.randn(N, n_out)
        results = pair(by_hand(linear_backward, *given), "(grad_x, grad_weight)")
        right = [partial(product_gradient, wrt, *given) for wrt in (0, 1)]
        require(
            not close(tensor(results[0]), right[1]()),
            "G-back-order",
            "the first result is the gradient of `weight`.\nReturn `grad_x` first.",
        )
        for wrt, (own, other) in enumerate([("x", "weight"), ("weight", "x")]):
            name, axes = f"grad_{own}", ["(N, n_in)", "(n_in, n_out)"][wrt]
            with blaming("G-back-shape", f"`{name}` should have the shape of `{own}`.", "shape"):
                tensor(results[wrt], given[wrt].shape, axes)
            recipe = f"That is `{name}`: one matrix product of `grad_out` and `{other}`."
            diagnose(results[wrt], right[wrt], product_mistakes(name, other, N), recipe)

    probe(5, 3, 4)
    with other_sizes("one example and one output"):
        probe(1, 2, 1)


def logit_gradient(
    logits: Tensor,
    targets: Tensor,
    probs: Any = lambda logits: logits.softmax(-1),
    truth: Any = lambda one_hot: one_hot,
    factor: Any = lambda N, V: 1 / N,
    change: Any = lambda gradient, one_hot: gradient,
) -> Tensor:
    N, V = logits.shape
    one_hot = F.one_hot(targets, V).float()
    return change(probs(logits) - truth(one_hot), one_hot) * factor(N, V)


LOGIT_MISTAKES: list[Variant] = [
    ("G-back-no-mean", {"factor": lambda N, V: 1},
     "this is the gradient of the summed loss, N times too large.\nThe loss is a mean over N "
     "questions, so each has a share of 1 / N."),
    *(("G-back-count", {"factor": factor},
       f"it is divided by {what}, but the loss is a mean over the N questions.\nN is the number "
       "of rows.")
      for what, factor in [("V", lambda N, V: 1 / V), ("N * V", lambda N, V: 1 / (N * V))]),
    ("G-back-sign", {"change": lambda gradient, one_hot: -gradient},
     "the gradient has the wrong sign.\nRaising the target's logit lowers the loss, so that entry "
     "is the negative one."),
    ("G-back-target-only", {"change": lambda gradient, one_hot: gradient * one_hot},
     "only the targets' logits get a gradient.\nRaising any other logit takes probability from the "
     "target, so those have slopes too."),
    ("G-back-no-softmax", {"probs": lambda logits: logits},
     "it starts from the raw logits, where it needs their probabilities.\nApply softmax first."),
    ("G-back-log", {"probs": lambda logits: logits.log_softmax(-1)},
     "it starts from the logarithms of the probabilities.\nThe loss has a logarithm, but its "
     "gradient has none."),
    ("G-softmax-axis", {"probs": lambda logits: logits.softmax(0)},
     "the softmax does not run over the vocabulary.\nThat is the last axis of the logits."),
    ("G-back-no-target", {"truth": torch.zeros_like},
     "the targets make no difference to it.\nEach row needs 1 taken off, at its own target."),
    ("G-back-columns", {"truth": lambda one_hot: one_hot.amax(0)},
     "every row has 1 taken off at all of the targets, and not just at its own.\n`[:, targets]` "
     "picks whole columns. `F.one_hot` marks one entry in each row."),
]  # fmt: skip


@checks(
    "cross_entropy_backward",
    "Look again at the example above the task: how does each slope compare with that token's "
    "probability? Then remember that the loss is a mean.",
    "The probabilities are (N, V), and so is `F.one_hot(targets, V)`. Read N and V from "
    "`logits.shape`.",
    "Subtract the one-hot targets from the softmax of the logits, and divide by N.",
)
def check_cross_entropy_backward(cross_entropy_backward: Any) -> None:
    def probe(targets: Tensor, V: int) -> None:
        logits = torch.randn(len(targets), V)
        yours = tensor(by_hand(cross_entropy_backward, logits, targets), logits.shape, "(N, V)")
        tracked = logits.clone().requires_grad_()
        if not close(yours, torch.autograd.grad(F.cross_entropy(tracked, targets), tracked)[0]):
            recipe = "A row is its probabilities, less 1 at its target, all divided by N."
            diagnose(yours, partial(logit_gradient, logits, targets), LOGIT_MISTAKES, recipe)
        keeps_input(cross_entropy_backward, logits, targets)

    probe(torch.tensor([2, 0, 4, 2]), 5)
    with blaming(
        "G-back-vocabulary",
        "it is right only when the last token of the vocabulary is among the targets.\n"
        "Left to itself, `F.one_hot` stops at the largest id that it sees. Tell it V.",
        when="must match",
    ):
        probe(torch.tensor([2, 0, 1, 2]), 5)
    with other_sizes("one question"):
        probe(torch.tensor([1]), 3)

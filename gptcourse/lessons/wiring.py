"""Whether a learner's GPT can take weights from elsewhere, and give its own away."""

from contextlib import suppress
from typing import Any

import torch

from gptcourse.checks.extras.gpt2 import gpt2_logits, miniature_gpt2
from gptcourse.work import mine
from solutions.extras.folding import FoldedGPT
from solutions.extras.gpt2 import load_gpt2
from solutions.model import GPT


@torch.no_grad()
def standard_gpt() -> Any:
    """Your GPT class, if each of its layers has the usual job. If not, the reference's.

    The seven stages also accept models that learn just as well but are laid out differently.
    """
    yours = mine().GPT
    with torch.random.fork_rng(devices=[]), suppress(Exception):
        torch.manual_seed(0)
        sizes, weights = miniature_gpt2()
        model, idx = yours(**sizes).eval(), torch.arange(6)[None]
        agree = [(FoldedGPT(model).eval()(idx)[0], model(idx)[0])]
        load_gpt2(model, weights)
        agree.append((model.eval()(idx)[0], gpt2_logits(weights, idx, sizes["n_head"])))
        if all(torch.allclose(a, b, atol=1e-3) for a, b in agree):
            return yours
    print(
        "Your GPT is right, but laid out in its own way: perhaps its queries and keys have each\n"
        "other's jobs, or it has an extra layer. This notebook moves weights from one model to\n"
        "another, which needs the usual layout, so it uses the reference's GPT."
    )
    return GPT

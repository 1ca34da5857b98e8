"""Stage 7: choosing one token."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gptcourse.checks.findings import advise, blaming, require
from gptcourse.checks.placement import goes_into_the_model
from gptcourse.checks.probes import (
    Variant,
    call,
    close,
    diagnose,
    keeps_input,
    other_sizes,
    row,
    suggest_seeded,
    tensor,
)
from gptcourse.checks.registry import checks

ROWS = [[0.4, 2.0, -1.5, 0.0, 1.1, -0.5], [-0.6, -3.2, -1.9, -2.4, -4.0, 0.3]]
LOGITS = torch.tensor(ROWS, dtype=torch.float32, device="cpu")  # whatever the notebook's defaults
V = LOGITS.shape[1]
DRAWS = 1000  # for each row of LOGITS


def kth(logits: Tensor, k: int) -> Tensor:
    """The k-th largest of each row, as (B, 1)."""
    return logits.sort(descending=True).values[:, min(k, logits.shape[1]) - 1, None]


def top(
    logits: Tensor,
    k: int,
    dropped: Any = lambda logits, k: logits < kth(logits, k),
    fill: float = -math.inf,
) -> Tensor:
    return logits.masked_fill(dropped(logits, k), fill)


TOP_K: list[Variant] = [
    ("S-topk-ignored", {"dropped": lambda z, k: z != z},
     "`top_k` removes nothing.\nIs it passed on, and is the filtered result the one that you use?"),
    ("S-topk-zero-fill", {"fill": 0},
     "the rejected logits are set to 0, which is an ordinary score.\nOnly -inf is never drawn."),
    ("S-topk-plus-inf", {"fill": math.inf},
     "the rejected logits are set to +inf.\nIs a minus sign missing?"),
    ("S-topk-off-by-one", {"dropped": lambda z, k: z <= kth(z, k)},
     "one token too few is kept.\nThe k-th largest stays too: `<` or `<=`?"),
    ("S-topk-off-by-one", {"dropped": lambda z, k: z < kth(z, k + 1)},
     "one token too many is kept.\nCounting from 0, the k-th largest is at k - 1."),
    *(("S-topk-inverted", {"dropped": dropped},
       "the best tokens are removed, and worse ones are kept.\nCheck the direction of your "
       "comparison, or of your sort.")
      for dropped in (lambda z, k: z >= kth(z, k), lambda z, k: z > kth(z, k),
                      lambda z, k: -z < kth(-z, k))),
    ("S-topk-by-value", {"dropped": lambda z, k: (z < kth(z, k)) | (z == 0)},
     "a logit of exactly 0 is removed, though it is among the best.\nDon't use 0 as a marker."),
    ("S-topk-threshold", {"dropped": lambda z, k: z < kth(z, 1)},
     "only the best token is kept.\n`topk` gives the largest first, so the cut-off is its last."),
    *(("S-topk-batch", {"dropped": dropped},
       "the rows are not filtered each by itself.\nEvery row has its own k largest, so the "
       "cut-off has shape (B, 1).")
      for dropped in (lambda z, k: z < kth(z, k)[0], lambda z, k: z < kth(z, k)[-1],
                      lambda z, k: z < kth(z, k).min(), lambda z, k: z < kth(z.view(1, -1), k),
                      lambda z, k: (z < kth(z, k)).all(0), lambda z, k: (z < kth(z, k))[0],
                      lambda z, k: z < kth(z.T, k).T)),
]  # fmt: skip


LIMITED_BY_BATCH: Variant = (
    "S-topk-limit",
    {"dropped": lambda z, k: z < kth(z, min(k, len(z)))},
    "`top_k` is limited to the number of rows.\n`len` gives B. The vocabulary is the last axis.",
)


def too_large() -> Any:
    return blaming(
        "S-topk-large",
        "a `top_k` above vocab_size should keep everything. Limit it to the size of the last axis.",
    )


@checks(
    "keep_top_k",
    "In each row, find the k-th largest logit. Everything below it goes.",
    "`logits.topk(k)` gives `.values` and `.indices`, both (B, k), largest first. A cut-off for "
    "each row must be (B, 1), and k can be at most vocab_size.",
    "`values[:, -1:]` is that cut-off. `masked_fill` returns a copy with -inf wherever "
    "`logits < cutoff`.",
)
def check_keep_top_k(keep_top_k: Any) -> None:
    def probe(logits: Tensor, k: int, *more: Variant) -> None:
        kept = tensor(call(keep_top_k, logits, k))
        require(
            kept.shape != (len(logits), k) or k == V,
            "S-topk-positions",
            "only the k values come back, and nothing says which tokens they belong to.\nKeep the "
            "shape, with each logit in its own column.",
        )
        kept = tensor(kept, logits.shape, "(B, vocab_size)").float()
        if (huge := (kept <= -1e4) & kept.isfinite()).any():
            advise("S-topk-finite", "the task fills with -inf, which no temperature can undo.")
            kept = kept.masked_fill(huge, -math.inf)
        recipe = f"With top_k={k}, each row keeps its {k} largest, unchanged and in place."
        diagnose(kept, partial(top, logits, k), [*TOP_K, *more], recipe)

    logits = torch.cat([LOGITS, LOGITS.flip(1) + 3, 2 * LOGITS[:1].roll(1)])
    for k in (3, 4, 1):
        probe(logits, k)
    probe(LOGITS, 5, LIMITED_BY_BATCH)
    probe(logits, V)
    keeps_input(keep_top_k, logits, 3)
    with too_large():
        probe(logits, V + 1)
        probe(logits, 50)
    with other_sizes("one row"):
        probe(logits[:1], 2)
    with other_sizes("a vocabulary of 70"):
        probe(torch.randperm(140).view(2, 70).float(), 60)


def chances(
    temperature: float,
    top_k: int | None,
    heat: Any = torch.div,
    softmax: Any = lambda logits: logits.softmax(-1),
    pick: Any = lambda probs: probs,
    **switches: Any,
) -> Tensor:
    """How often each token should be drawn, for each row of LOGITS."""
    logits = heat(LOGITS, temperature)
    probs = softmax(logits if top_k is None else top(logits, top_k, **switches)).nan_to_num()
    return pick(probs / probs.sum(-1, keepdim=True))


DRAWING: list[Variant] = [
    ("S-argmax", {"pick": lambda p: F.one_hot(p.argmax(-1), V).float()},
     "it always takes the likeliest token, so the text would soon loop.\nOnly temperature 0 does "
     "that. Otherwise draw one, with `torch.multinomial`."),
    ("S-temp-ignored", {"heat": lambda z, t: z},
     "the temperature has no effect.\nIt must divide the logits, before the softmax. Dividing the "
     "probabilities changes nothing, since they are scaled back to a sum of 1."),
    ("S-temp-multiplied", {"heat": torch.mul},
     "the temperature works backwards.\nDivide by it: a low one favours the likeliest token."),
    ("S-temp-twice", {"heat": lambda z, t: z / t**2},
     "the logits are divided by the temperature twice.\n`sample_next` already does it."),
    ("S-softmax-twice", {"softmax": lambda z: z.softmax(-1).softmax(-1)},
     "softmax is applied twice, which makes all tokens nearly equally likely.\nApply it once. "
     "`sample_next` and `Categorical(logits=...)` both take raw logits."),
    ("S-softmax-twice", {"heat": lambda z, t: z.softmax(-1) / t},
     "probabilities are treated as logits, which makes all tokens nearly equally likely.\nApply "
     "softmax once. `sample_next` takes raw logits."),
    ("S-softmax-batch", {"softmax": lambda z: z.softmax(0)},
     "the softmax runs across the batch.\nEach row is a distribution over the last axis."),
    ("S-uniform", {"softmax": lambda z: z.isfinite().float()},
     "all tokens are equally likely, whatever their logits.\nDraw in proportion to the softmax."),
    *(("S-one-row", {"pick": lambda p, i=i: p[i].expand_as(p)},
       "every row draws from one row's probabilities.\nKeep the batch axis.") for i in (0, -1)),
    ("S-topk-positions", {"pick": lambda p: p.sort(descending=True).values},
     "the result is a place in the sorted list, not a token id.\nLook it up in the `.indices`."),
]  # fmt: skip


def shares_of(ids: Tensor) -> Tensor:
    return F.one_hot(ids, V).view(DRAWS, -1, V).float().mean(0)


def plausible(shares: Tensor, probs: Tensor) -> bool:
    """Within 6 standard deviations, and nothing impossible."""
    slack = 6 * (probs * (1 - probs) / DRAWS).sqrt() + 3 / DRAWS * (probs > 0)
    return bool(((shares - probs).abs() <= slack).all())


def draw(sample: Any, logits: Tensor, **options: Any) -> Tensor:
    ids = tensor(sample(logits, **options), (len(logits), 1), "(B, 1)")
    require(
        ids.dtype == torch.long and ids.min() >= 0 and ids.max() < logits.shape[1],
        "S-not-ids",
        f"it should give token ids, as int64, but it gives {row(ids)} as {ids.dtype}.\nReturn the "
        "token's position in the row, not its logit or probability.",
    )
    return ids[:, 0]


def check_sampler(sample: Any) -> None:
    """`sample(logits, **options)` draws as `sample_next` should."""

    def probe(**options: Any) -> None:
        shares = shares_of(draw(sample, LOGITS.repeat(DRAWS, 1), **options))
        reference = partial(chances, options.get("temperature", 1.0), options.get("top_k"))
        worst = (shares - reference()).abs().amax(1).argmax()
        evidence = (
            f"How often each token is drawn from the logits {row(LOGITS[worst])}"
            f"{''.join(f', {name}={value}' for name, value in options.items())}:\n"
            f"Yours:    {row(shares[worst].round(decimals=2))}\n"
            f"Expected: {row(reference()[worst].round(decimals=2))}"
        )
        recipe = "Filter the logits, divide by the temperature, softmax, and draw for each row."
        variants = DRAWING + TOP_K if "top_k" in options else DRAWING
        # Noise lets several mistakes fit, so the closest goes first.
        variants = sorted(variants, key=lambda v: (shares - reference(**v[1])).nan_to_num(1).norm())
        diagnose(shares, reference, variants, recipe, evidence, same=plausible)

    calls = torch.stack([draw(sample, LOGITS.repeat(30, 1)) for _ in range(12)])
    require(
        (calls[:, 2:] != calls[:, :-2]).any() or (calls == calls[0]).all(),
        "S-one-draw",
        "rows with the same logits always get the same token.\nEach row needs a draw of its own.",
    )
    probe()
    require(
        (calls != calls[0]).any(),
        "S-reseed",
        "two calls make exactly the same random draws.\nDon't set a seed in here.",
    )
    probe(temperature=0.5)
    probe(temperature=2.5)
    probe(top_k=3)
    probe(temperature=0.6, top_k=4)
    with too_large():
        probe(top_k=V + 44)

    def greedy(logits: Tensor, **options: Any) -> None:
        ids, best = draw(sample, logits.repeat(20, 1), **options), logits.argmax(-1).repeat(20)
        require(close(ids, best, 0), "X-values", f"it gives {row(ids)}, not {row(best)}.")

    with blaming(
        "S-temp-zero",
        "temperature 0 should take each row's likeliest token. You cannot divide by it, so give it "
        "a branch of its own, which also returns (B, 1).",
    ):
        greedy(LOGITS / 100, temperature=0)
        greedy(LOGITS, temperature=0.0, top_k=3)
    with blaming("S-topk-off-by-one", "top_k=1 should keep exactly the likeliest token."):
        greedy(LOGITS, top_k=1)
    with other_sizes("one row"):
        draw(sample, LOGITS[:1])
        draw(sample, LOGITS[:1], temperature=0)
    with blaming("S-unstable", "large logits at a low temperature overflow. `exp` of 100 is too "
                 "large for a float, and `softmax` guards against that."):  # fmt: skip
        greedy(5 * LOGITS, temperature=0.1)
    ids = draw(sample, LOGITS.repeat(DRAWS, 1) / 20, temperature=0.05)
    require(
        plausible(shares_of(ids), chances(1.0, None)),
        "S-temp-altered",
        "the draws are wrong at a temperature of 0.05, though right at higher ones.\nDivide by the "
        "temperature itself, with nothing added and no lower limit. Only 0 is a special case.",
    )
    ids = draw(sample, torch.linspace(0.1, 0, 300).repeat(150, 1))
    require(
        ids.max() >= 250,
        "S-topk-default",
        f"without `top_k`, only the best {ids.max() + 1} of 300 almost equally likely tokens are "
        "ever drawn.\nA `top_k` of None means that nothing is removed.",
    )


@checks(
    "sample_next",
    "Turn each row of logits into probabilities, and draw from them. `top_k` and the temperature "
    "both act on the logits first, and temperature 0 is a case of its own.",
    "Logits and probabilities are both (B, vocab_size). The result is (B, 1), also at temperature "
    "0.",
    "`torch.multinomial(probs, num_samples=1)` draws, and `argmax(dim=-1, keepdim=True)` takes the "
    "likeliest. Call `keep_top_k` only if `top_k is not None`.",
)
def check_sample_next(sample_next: Any) -> None:
    check_sampler(lambda logits, **given: goes_into_the_model(call(sample_next, logits, **given)))
    for options in ((0.5, None), (1.0, 3), (0, 3)):
        keeps_input(sample_next, LOGITS, *options)
    suggest_seeded(lambda: call(sample_next, LOGITS.repeat(20, 1)))

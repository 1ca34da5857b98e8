"""Loading GPT-2. The oracle works straight from the file's tensors, with none of our classes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gptcourse.checks.findings import advise, blaming, require
from gptcourse.checks.probes import Variant, call, close, diagnose, other_axes, run, tensor
from gptcourse.checks.registry import checks
from solutions.extras.gpt2 import Weights, section
from solutions.model import GPT

B, T, V, C, N_HEAD, N_LAYER, POSITIONS = 2, 5, 13, 12, 2, 2, 16


def miniature_gpt2() -> tuple[dict[str, Any], Weights]:
    """Sizes for `GPT`, and random tensors with the names and layout of GPT-2's file."""
    layers: dict[str, tuple[int, ...]] = {"ln_f": (C,)}
    for i in range(N_LAYER):
        layers |= {f"h.{i}.ln_1": (C,), f"h.{i}.ln_2": (C,)}
        layers |= {f"h.{i}.attn.c_attn": (C, 3 * C), f"h.{i}.attn.c_proj": (C, C)}
        layers |= {f"h.{i}.mlp.c_fc": (C, 4 * C), f"h.{i}.mlp.c_proj": (4 * C, C)}
    weights = {"wte.weight": torch.randn(V, C), "wpe.weight": torch.randn(POSITIONS, C)}
    for name, shape in layers.items():
        is_norm, noise = len(shape) == 1, torch.randn(shape) / shape[0] ** 0.5
        weights |= {f"{name}.weight": noise + is_norm, f"{name}.bias": torch.randn(shape[-1]) / 2}
    sizes = {"vocab_size": V, "n_embd": C, "n_head": N_HEAD, "n_layer": N_LAYER}
    return sizes | {"block_size": POSITIONS // 2, "dropout": 0.0}, weights


def affine(weights: Weights, name: str, x: Tensor) -> Tensor:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def normed(weights: Weights, name: str | None, x: Tensor) -> Tensor:
    learned = (weights[f"{name}.weight"], weights[f"{name}.bias"]) if name else ()
    return F.layer_norm(x, x.shape[-1:], *learned)


def attention(
    weights: Weights,
    x: Tensor,
    n_head: int,
    order: str = "qkv",
    by_head: bool = False,
    bias: float = 1,
    turned: bool = False,
) -> Tensor:
    qkv = x @ weights["c_attn.weight"] + bias * weights["c_attn.bias"]
    heads = qkv.unflatten(-1, (3 * n_head, -1)).transpose(1, 2)
    thirds = [heads[:, i::3] for i in range(3)] if by_head else heads.chunk(3, dim=1)
    q, k, v = (thirds[order.index(name)] for name in "qkv")
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    proj = weights["c_proj.weight"]
    return mixed @ (proj.T if turned else proj) + weights["c_proj.bias"]


def block_output(
    weights: Weights,
    x: Tensor,
    n_head: int,
    norms: tuple[str | None, str | None] = ("ln_1", "ln_2"),
    activation: Any = lambda x: F.gelu(x, approximate="tanh"),
) -> Tensor:
    x = x + attention(section(weights, "attn."), normed(weights, norms[0], x), n_head)
    hidden = activation(affine(weights, "mlp.c_fc", normed(weights, norms[1], x)))
    return x + affine(weights, "mlp.c_proj", hidden)


def gpt2_logits(weights: Weights, idx: Tensor, n_head: int, norm: str | None = "ln_f") -> Tensor:
    """What GPT-2 computes from these weights. idx: (B, T). Returns (B, T, vocab_size)."""
    x = weights["wte.weight"][idx] + weights["wpe.weight"][: idx.shape[1]]
    for i in range(sum(name.endswith("ln_1.weight") for name in weights)):
        x = block_output(section(weights, f"h.{i}."), x, n_head)
    return normed(weights, norm, x) @ weights["wte.weight"].T


TURNED = "nn.Linear keeps its weight as (n_out, n_in), and GPT-2's file has (n_in, n_out)."


def holds(parameter: Tensor | None, values: Tensor | None) -> bool:
    if parameter is None or values is None:
        return parameter is values
    return not parameter.is_meta and close(parameter, values)


@checks(
    "linear_from",
    "Make a layer of the right size, and then give it other parameters, as `norm_from` does.",
    'Its own weight is (n_out, n_in). With `device="meta"` it starts with no numbers.',
    "`layer.weight = nn.Parameter(weight.T)`. Treat a bias of None separately.",
)
def check_linear_from(linear_from: Any) -> None:
    for n_in, n_out, bias in ((4, 4, torch.randn(4)), (3, 7, torch.randn(7)), (5, 2, None)):
        weight, x = torch.randn(n_in, n_out), torch.randn(B, n_in)
        layer = run(linear_from, weight, bias)
        require(isinstance(layer, nn.Linear), "X-type", "it should return an nn.Linear.")
        require(
            holds(layer.bias, bias),
            "W-bias",
            "the layer's bias is not the one given.\nFor None, it should have no bias at all.",
        )
        require(
            holds(layer.weight, weight.T),
            "W-transposed",
            f"the layer's weight is not the given one, transposed.\n{TURNED} Reshaping won't do.",
        )
        require(
            (layer.in_features, layer.out_features) == (n_in, n_out),
            "W-transposed",
            f"for a weight of {(n_in, n_out)} it makes {layer}.\nThe input's size comes first.",
        )
        call(layer, x)
        if layer.weight.data_ptr() != weight.data_ptr():
            advise("W-copied", "it copies the weight, so GPT-2 will take twice the memory.")


ATTENTIONS: list[Variant] = [
    *(("W-qkv-order", {"order": order},
       f"the thirds of c_attn are taken as {', '.join(order)}.\nThey are query, key, value.")
      for order in ("kqv", "qvk", "kvq", "vqk", "vkq")),
    ("W-qkv-by-head", {"by_head": True},
     "c_attn is cut into heads first, and then each piece in three.\nIt holds all the queries, "
     "then all the keys, then all the values."),
    ("W-bias", {"bias": 0}, "the heads get no biases.\nCut c_attn.bias as you cut the weight."),
    ("W-transposed", {"turned": True},
     f"c_proj is the wrong way round, which no error reveals because it is square.\n{TURNED}"),
]  # fmt: skip


def a_gpt() -> tuple[Any, Weights, Tensor]:
    """A small model, a file for it, and an input for one of its blocks."""
    sizes, weights = miniature_gpt2()
    return GPT(**sizes).eval(), weights, torch.randn(B, T, C)


def output(part: nn.Module, x: Tensor) -> Any:
    with blaming("W-shape", f"a layer that it put in has the wrong shape. {TURNED}", "shape|size"):
        return call(part.eval(), x)


def require_loaded(part: nn.Module, before: Weights) -> None:
    now = dict(part.named_parameters())
    matrices = [name for name, old in before.items() if old.dim() == 2 and name in now]
    left = [name for name in matrices if now[name].equal(before[name])]
    require(not left, "W-not-loaded", f"`{''.join(left[:1])}` still has its random start.")


def load(loader: Any, part: nn.Module, weights: Weights) -> None:
    before = {name: each.detach().clone() for name, each in part.named_parameters()}
    run(loader, part, dict(weights))
    require_loaded(part, before)


@checks(
    "load_attention",
    "This undoes `fold_heads`: one wide matrix is cut into 3 * n_head narrow ones.",
    "Along axis 1, c_attn.weight holds q, k and v, each (C, C). Each of those holds n_head pieces "
    "of (C, head_size). The bias is cut in the same places.",
    "After `.chunk(3 * n_head, dim=1)`, head i's query is piece i, its key is piece n_head + i, "
    "and its value is piece 2 * n_head + i. `linear_from` makes each into a layer.",
)
def check_load_attention(load_attention: Any) -> None:
    for n_head in (N_HEAD, 4):
        sizes, weights = miniature_gpt2()
        sa: Any = GPT(**sizes | {"n_head": n_head}).eval().blocks[0].sa
        weights, x = section(weights, "h.0.attn."), torch.randn(B, T, C)
        load(load_attention, sa, weights)
        recipe = "Head i takes piece i of each third of c_attn, from both its weight and its bias."
        diagnose(output(sa, x), partial(attention, weights, x, n_head), ATTENTIONS, recipe)
        require(sa.heads[0].key.bias is not None, "W-bias", "the keys need their biases too.")


BLOCKS: list[Variant] = [
    ("W-gelu", {"activation": F.gelu},
     "the activation is the exact GELU.\nGPT-2 was trained with the tanh approximation."),
    *(("W-activation", {"activation": activation}, f"the feed-forward layer has {what}.\nGPT-2's "
       "weights were trained with the tanh GELU.")
      for what, activation in (("a ReLU", F.relu), ("no activation", lambda x: x))),
    *(("W-norm", {"norms": norms}, "a layer norm doesn't have its own gain and bias from the file."
       "\n`ln1` is ln_1, and `ln2` is ln_2.")
      for norms in ((None, None), (None, "ln_2"), ("ln_1", None), ("ln_2", "ln_1"),
                    ("ln_1", "ln_1"), ("ln_2", "ln_2"))),
]  # fmt: skip


@checks(
    "load_block",
    "Four things change: two norms, the attention and the feed-forward's `net`.",
    "mlp.c_fc is (C, 4 * C) and mlp.c_proj is (4 * C, C). `load_attention` wants the names without "
    '"attn." in front, which is what `section` gives.',
    '`nn.Sequential(linear_from(...), nn.GELU(approximate="tanh"), linear_from(...))`.',
)
def check_load_block(load_block: Any) -> None:
    model, weights, x = a_gpt()
    block, weights = model.blocks[0], section(weights, "h.1.")
    load(load_block, block, weights)
    recipe = "`ln1`, `sa`, `ln2` and `ff.net` come from ln_1, attn, ln_2 and mlp."
    same = partial(close, tolerance=2e-5)  # the two GELUs are very alike
    diagnose(output(block, x), partial(block_output, weights, x, N_HEAD), BLOCKS, recipe, same=same)


@checks(
    "load_gpt2",
    "Two tables, each block, the last norm, and an output layer that the file doesn't list.",
    "wte.weight is (vocab_size, C), which is the shape that both `tok_emb` and `head` keep. Take "
    "only the first block_size rows of wpe.weight.",
    'Block i loads from `section(weights, f"h.{i}.")`. Make a head with no bias, and then set '
    "`model.head.weight = model.tok_emb.weight`.",
)
def check_load_gpt2(load_gpt2: Any) -> None:
    (model, weights, _), idx = a_gpt(), torch.randint(V, (B, T))
    load(load_gpt2, model, weights)
    require(
        model.head.bias is None or not model.head.bias.any(),
        "W-bias",
        "`head` still has a bias, and GPT-2's has none.\nReplace the layer, or remove its bias.",
    )
    no_norm = ("W-norm", {"norm": None}, "`ln_f` doesn't have the file's gain and bias.")
    recipe = "Load both tables, block i from h.i., `ln_f`, and the head."
    diagnose(output(model, idx)[0], partial(gpt2_logits, weights, idx, N_HEAD), [no_norm], recipe)
    require(
        model.head.weight is model.tok_emb.weight,
        "W-untied",
        "the logits are right, but `head.weight` and `tok_emb.weight` are two parameters.\nThey "
        "would be counted twice and trained separately. Make both names refer to one.",
    )


def stripe(maps: Tensor, distance: int, sign: int = -1, rows: Any = None, off: int = 0) -> Tensor:
    line = maps.diagonal(sign * (distance + off), dim1=-2, dim2=-1)
    return line.sum(dim=-1) / (rows or line.shape[-1])


@checks(
    "stripe_score",
    "The entries [t, t - distance] lie along a line below the diagonal.",
    "That line has T - distance entries in each map. Their mean leaves the leading axes alone.",
    "`maps.diagonal(offset, dim1=-2, dim2=-1)` gives the line. Below the diagonal, offset < 0.",
)
def check_stripe_score(stripe_score: Any) -> None:
    variants: list[Variant] = [
        ("W-stripe-side", {"sign": 1},
         "it reads above the diagonal, where the future is.\nRow t looks at column t - distance."),
        *(("W-stripe-distance", {"off": off}, "it reads the line next to the right one.")
          for off in (-1, 1)),
        *(("W-stripe-mean", {"rows": rows}, "the sum is not divided by the number of its terms.\n"
           "Only T - distance rows have such a position.") for rows in (1, 7)),
    ]  # fmt: skip

    def probe(leading: tuple[int, ...], distance: int) -> None:
        maps = torch.rand(*leading, 7, 7)
        out = tensor(call(stripe_score, maps, distance), leading, "(...)")
        recipe = "Average maps[..., t, t - distance] over t from `distance` to T - 1."
        diagnose(out, partial(stripe, maps, distance), variants, recipe)

    probe((3,), 1)
    probe((3,), 4)
    with other_axes("four axes"):
        probe((2, 3), 2)

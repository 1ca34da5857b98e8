"""GPT-2's published weights, put into the GPT of stage 5."""

from torch import Tensor, nn

from solutions.block import Block, MultiHead
from solutions.model import GPT

Weights = dict[str, Tensor]


def section(weights: Weights, prefix: str) -> Weights:
    """The entries whose names start with `prefix`, with that taken off their names."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def norm_from(weight: Tensor, bias: Tensor) -> nn.LayerNorm:
    """A layer norm with this gain and bias, both (n_embd,)."""
    norm = nn.LayerNorm(len(weight))
    norm.weight, norm.bias = nn.Parameter(weight), nn.Parameter(bias)
    return norm


def linear_from(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """A layer that computes `x @ weight + bias`, on the memory of these very tensors.

    weight: (n_in, n_out), as GPT-2 stores it. bias: (n_out,), or None for a layer with none.
    """
    # BEGIN SOLUTION
    n_in, n_out = weight.shape
    layer = nn.Linear(n_in, n_out, bias=bias is not None, device="meta")
    layer.weight = nn.Parameter(weight.T)  # (n_out, n_in)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer
    # END SOLUTION


def load_attention(sa: MultiHead, weights: dict[str, Tensor]) -> None:
    """Replaces `.query`, `.key` and `.value` in each head of `sa`, and `sa.proj`.

    weights: "c_attn.weight" (C, 3 * C), "c_attn.bias" (3 * C,), "c_proj.weight", "c_proj.bias".
    """
    # BEGIN SOLUTION
    n_head = len(sa.heads)
    matrices = weights["c_attn.weight"].chunk(3 * n_head, dim=1)  # each (C, head_size)
    biases = weights["c_attn.bias"].chunk(3 * n_head)
    layers = [linear_from(matrix, bias) for matrix, bias in zip(matrices, biases, strict=True)]
    for i, head in enumerate(sa.heads):
        head.query, head.key, head.value = layers[i::n_head]
    sa.proj = linear_from(weights["c_proj.weight"], weights["c_proj.bias"])
    # END SOLUTION


def load_block(block: Block, weights: dict[str, Tensor]) -> None:
    """Loads `block.sa`, and replaces `block.ln1`, `block.ln2` and `block.ff.net`.

    weights: a ".weight" and a ".bias" for each of "ln_1", "attn.c_attn", "attn.c_proj", "ln_2",
    "mlp.c_fc" and "mlp.c_proj".
    """
    # BEGIN SOLUTION
    block.ln1 = norm_from(weights["ln_1.weight"], weights["ln_1.bias"])
    load_attention(block.sa, section(weights, "attn."))
    block.ln2 = norm_from(weights["ln_2.weight"], weights["ln_2.bias"])
    block.ff.net = nn.Sequential(
        linear_from(weights["mlp.c_fc.weight"], weights["mlp.c_fc.bias"]),
        nn.GELU(approximate="tanh"),
        linear_from(weights["mlp.c_proj.weight"], weights["mlp.c_proj.bias"]),
    )
    # END SOLUTION


def load_gpt2(model: GPT, weights: dict[str, Tensor]) -> None:
    """Turns `model` into GPT-2. Its sizes are GPT-2's already, but block_size may be smaller.

    weights: "wte.weight", "wpe.weight", "ln_f.weight", "ln_f.bias", and block i's under "h.i.".
    """
    # BEGIN SOLUTION
    model.tok_emb.weight = nn.Parameter(weights["wte.weight"])
    model.pos_emb.weight = nn.Parameter(weights["wpe.weight"][: model.block_size])
    for i, block in enumerate(model.blocks):
        load_block(block, section(weights, f"h.{i}."))  # type: ignore[arg-type]
    model.ln_f = norm_from(weights["ln_f.weight"], weights["ln_f.bias"])
    model.head = linear_from(weights["wte.weight"].T)
    model.head.weight = model.tok_emb.weight  # one parameter, with two jobs
    # END SOLUTION


def stripe_score(maps: Tensor, distance: int) -> Tensor:
    """The mean weight on the position `distance` earlier, over the positions that have one.

    maps: (..., T, T), attention weights. Returns (...).
    """
    # BEGIN SOLUTION
    return maps.diagonal(-distance, dim1=-2, dim2=-1).mean(dim=-1)
    # END SOLUTION

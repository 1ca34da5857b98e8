"""Text from any of the course's models, through the cache wherever that gives the same logits."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from gptcourse.cores import cores
from gptcourse.runs.layers import ByteGPTBlock, ByteLinear, SplitLinear, suits_bytes
from solutions.extras.cached import stream
from solutions.extras.folding import FoldedGPT
from solutions.extras.modern import FastGPT
from solutions.generation import generate
from solutions.model import GPT, count_parameters
from solutions.tokenizer import CharTokenizer

LARGE = 8_000_000  # a model with fewer weights than this has little time to save with 8 bits


def folded_twin(model: Any, fp32: bool) -> FoldedGPT:
    """`model`, folded. Its large linear layers are split, or in a large model have 8 bits."""
    folded = FoldedGPT(model).eval()
    rounded = not fp32 and count_parameters(model) >= LARGE and suits_bytes(folded.blocks)
    if rounded and type(model) is GPT:  # a learner's blocks may hold anything
        folded.blocks = nn.ModuleList(map(ByteGPTBlock, folded.blocks))
        return folded
    twin = copy.deepcopy(folded, memo={id(weight): weight for weight in folded.parameters()})
    for parent in list(twin.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.numel() > 100_000:
                quick = ByteLinear if rounded and suits_bytes(layer) else SplitLinear
                setattr(parent, name, quick(layer))
    return twin


@torch.no_grad()
def cacheable(model: Any, vocab_size: int, fp32: bool = False) -> FastGPT | FoldedGPT | None:
    """A model that takes caches and has the logits of `model` (in eval mode), if there is one.

    Unless `fp32`, a large one rounds its weights, and its logits are only close.
    """
    if isinstance(model, FastGPT):
        return model
    if type(model) is GPT:
        return folded_twin(model, fp32)
    try:
        folded = folded_twin(model, fp32)
        idx = torch.randint(vocab_size, (2, model.block_size), generator=torch.Generator())
        idx = idx.to(model.tok_emb.weight.device)
        caches, half = folded.new_caches(), (model.block_size + 1) // 2
        pieces = [folded(piece, caches=caches)[0] for piece in idx.split(half, dim=1)]
        logits = torch.cat(pieces, dim=1)
        # A shorter input too, since the sampler's inputs are mostly shorter than block_size.
        torch.testing.assert_close(pieces[0], model(idx[:, :half])[0], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(logits, model(idx)[0], atol=1e-4, rtol=1e-4)
    except Exception:  # a learner's model may be built in any way at all
        return None
    return folded


def write(
    model: Any,
    tokenizer: CharTokenizer,
    idx: Tensor | None = None,
    tokens: int = 300,
    temperature: float = 1.0,
    top_k: int | None = None,
    fp32: bool = False,
) -> Iterator[str]:
    """Yields the characters that follow `idx`, (1, T); with no prompt, those that start a line."""
    if idx is None or idx.numel() == 0:
        idx = torch.tensor([[tokenizer.ids.get("\n", 0)]])
    idx = idx.to(next(model.parameters()).device)
    if cached := cacheable(model, tokenizer.vocab_size, fp32):
        for token in cores.shared(stream(cached, idx, tokens, temperature, top_k)):
            yield tokenizer.decode(token[0].tolist())
        return
    for _ in cores.shared(range(tokens)):
        idx = generate(model, idx[:, -model.block_size :], 1, temperature, top_k)
        yield tokenizer.decode(idx[0, -1:].tolist())

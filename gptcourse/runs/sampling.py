"""Text from any of the course's models, through the cache wherever that gives the same logits."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from solutions.extras.cached import stream
from solutions.extras.folding import FoldedGPT
from solutions.extras.modern import FastGPT
from solutions.generation import generate
from solutions.model import GPT
from solutions.tokenizer import CharTokenizer


class SplitLinear(nn.Module):
    """A linear layer that shares a single row's work among the threads, which BLAS may not do."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.whole = whole
        self.parts = math.gcd(torch.get_num_threads(), whole.out_features)
        self.weights = whole.weight.detach().unflatten(0, (self.parts, -1)).mT
        bias = torch.zeros(whole.out_features) if whole.bias is None else whole.bias.detach()
        self.biases = bias.view(self.parts, 1, -1)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[:-1] != (1, 1):
            return self.whole(x)
        return torch.baddbmm(self.biases, x.expand(self.parts, 1, -1), self.weights).view(1, 1, -1)


def with_split_layers(model: Any) -> Any:
    """A twin of `model`, on the same weights, whose large linear layers are split."""
    twin = copy.deepcopy(model, memo={id(weight): weight for weight in model.parameters()})
    for parent in list(twin.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.numel() > 100_000:
                setattr(parent, name, SplitLinear(layer))
    return twin


@torch.no_grad()
def cacheable(model: Any, vocab_size: int) -> FastGPT | FoldedGPT | None:
    """A model that takes caches and has the logits of `model` (in eval mode), if there is one."""
    if isinstance(model, FastGPT):
        return model
    if type(model) is GPT:
        return with_split_layers(FoldedGPT(model).eval())
    try:
        folded = with_split_layers(FoldedGPT(model).eval())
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
) -> Iterator[str]:
    """Yields the characters that follow `idx`, (1, T); with no prompt, those that start a line."""
    if idx is None or idx.numel() == 0:
        idx = torch.tensor([[tokenizer.ids.get("\n", 0)]])
    idx = idx.to(next(model.parameters()).device)
    if cached := cacheable(model, tokenizer.vocab_size):
        for token in stream(cached, idx, tokens, temperature, top_k):
            yield tokenizer.decode(token[0].tolist())
        return
    for _ in range(tokens):
        idx = generate(model, idx[:, -model.block_size :], 1, temperature, top_k)
        yield tokenizer.decode(idx[0, -1:].tolist())

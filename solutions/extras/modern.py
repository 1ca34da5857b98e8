"""The model behind `gptcourse train`: the classic GPT, with changes that make it learn faster."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from solutions.batching import next_token_loss
from solutions.extras.batched import KVCache, attend, join_heads

SHARPNESS = 1.2  # the size of q's and k's entries: once normalised, they can't grow to focus


def norm(x: Tensor) -> Tensor:
    """Layer norm with no gain or bias: the matrix that follows can learn any scale."""
    return F.layer_norm(x, x.shape[-1:])


def squared_relu(x: Tensor) -> Tensor:
    positive = x.relu()
    return positive * positive


def rotary_angles(block_size: int, head_size: int, base: float = 10_000) -> Tensor:
    """(block_size, head_size): how far each position turns each channel.

    Channels i and i + head_size / 2 are a pair. The first pair turns fastest.
    """
    speeds = base ** -(torch.arange(0, head_size, 2) / head_size)  # (head_size / 2,)
    angles = torch.arange(block_size)[:, None] * speeds
    return torch.cat([-angles, angles], dim=-1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns each pair of channels, so that q . k depends on how far apart their positions are.

    x: (..., head_size). cos and sin are those of `rotary_angles`, and broadcast against x.
    """
    # BEGIN SOLUTION
    partners = x.roll(x.shape[-1] // 2, dims=-1)
    return torch.addcmul(x * cos, partners, sin)
    # END SOLUTION


def delay(x: Tensor, by: int) -> Tensor:
    """x: (B, T, C). Position t gets what position t - by had, or zeros if there is none."""
    # BEGIN SOLUTION
    return F.pad(x, (0, 0, by, -by)) if by < x.shape[1] else torch.zeros_like(x)
    # END SOLUTION


class TokenShift(nn.Module):
    """Mixes each channel with its values one and two positions earlier, in shares that it learns.

    Most of what predicts a character is just before it, and this fetches it without attention.
    """

    def __init__(self, n_embd: int) -> None:
        """Sets `self.shares`, a (3, n_embd) parameter: for now, one back and two back."""
        # BEGIN SOLUTION
        super().__init__()
        previous = torch.linspace(0, 1, n_embd)
        self.shares = nn.Parameter(torch.stack([1 - previous, previous, torch.zeros(n_embd)]))
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, T, n_embd). Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        now, one_back, two_back = self.shares
        mixed = torch.addcmul(x * now, delay(x, 1), one_back)
        return torch.addcmul(mixed, delay(x, 2), two_back)
        # END SOLUTION


def staggered_shift(n_embd: int) -> TokenShift:
    """Each channel starts with one position, unmixed: half now, a third one back, the rest two."""
    shift, place = TokenShift(n_embd), torch.arange(n_embd) / n_embd
    back = (place >= 1 / 2).long() + (place >= 5 / 6).long()
    shift.shares.data.copy_(F.one_hot(back, 3).T)
    return shift


class ShiftCache(KVCache):
    """Keys and values, and the last two positions that each of the block's shifts was given."""

    def __init__(self, block_size: int) -> None:
        super().__init__(block_size)
        self.last: dict[TokenShift, Tensor] = {}


def shifted(x: Tensor, shift: TokenShift, cache: ShiftCache | None) -> Tensor:
    """`shift(x)`, where x continues the text that `cache` has seen."""
    if cache is None:
        return shift(x)
    longer = torch.cat([cache.last[shift], x], dim=1) if shift in cache.last else x
    cache.last[shift] = longer[:, -2:]
    return shift(longer)[:, -x.shape[1] :]


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts out adding nothing, so that even a deep model starts out simple."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def zero_embedding(vocab_size: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.zeros(vocab_size, width), freeze=False)


class ModernAttention(nn.Module):
    """Batched attention with normalised, rotated queries and keys, and value embeddings."""

    cos: Tensor
    sin: Tensor

    def __init__(self, vocab_size: int, n_embd: int, n_head: int, block_size: int) -> None:
        super().__init__()
        if n_embd % (2 * n_head):
            raise ValueError(f"n_embd ({n_embd}) must be a multiple of twice n_head ({n_head}).")
        self.head_size, self.attend = n_embd // n_head, attend
        self.qk = nn.Linear(n_embd, 2 * n_embd, bias=False)
        self.value = nn.Linear(n_embd, n_embd, bias=False)
        self.value_emb = zero_embedding(vocab_size, n_embd)
        self.proj = zero_linear(n_embd, n_embd)
        angles = rotary_angles(block_size, self.head_size)[:, None].repeat(1, 2 * n_head, 1)
        self.register_buffer("cos", SHARPNESS * angles.cos(), persistent=False)
        self.register_buffer("sin", SHARPNESS * angles.sin(), persistent=False)

    def queries_and_keys(self, x: Tensor, start: int = 0) -> tuple[Tensor, Tensor]:
        """x: (B, T, n_embd), from position `start` on. Each result is (B, n_head, T, head_size)."""
        B, T, _ = x.shape
        qk = norm(self.qk(x).view(B, T, -1, self.head_size))  # (B, T, 2 * n_head, head_size)
        qk = rotate(qk, self.cos[start : start + T], self.sin[start : start + T])
        q, k = qk.transpose(1, 2).chunk(2, dim=1)
        return q, k

    def forward(self, x: Tensor, idx: Tensor, cache: KVCache | None = None) -> Tensor:
        """x: (B, T, n_embd), for the tokens idx, (B, T). Returns (B, T, n_embd)."""
        B, T, _ = x.shape
        q, k = self.queries_and_keys(x, 0 if cache is None else cache.length)
        v = self.value(x) + self.value_emb(idx)  # says which token this is, however deep the layer
        v = v.view(B, T, -1, self.head_size).transpose(1, 2)
        if cache is not None:
            k, v = cache.extend(k, v)
        return self.proj(join_heads(self.attend(q, k, v)))


class HalfFeedForward(nn.Module):
    """2 * n_embd wide in the middle, with squared ReLU. Each token may bring a bias of its own."""

    def __init__(self, vocab_size: int, n_embd: int, token_bias: bool) -> None:
        super().__init__()
        self.up = nn.Linear(n_embd, 2 * n_embd, bias=False)
        self.bias_emb = zero_embedding(vocab_size, 2 * n_embd) if token_bias else None
        self.activation = squared_relu
        self.down = zero_linear(2 * n_embd, n_embd)

    def forward(self, x: Tensor, idx: Tensor) -> Tensor:
        hidden = self.up(x)  # (B, T, 2 * n_embd)
        if self.bias_emb is not None:
            hidden = hidden + self.bias_emb(idx)
        return self.down(self.activation(hidden))


class ModernBlock(nn.Module):
    """Half a feed-forward layer on each side of attention: the same weights, in more steps."""

    def __init__(
        self,
        vocab_size: int,
        n_embd: int,
        n_head: int,
        block_size: int,
        dropout: float,
        token_bias: bool,
    ) -> None:
        super().__init__()
        self.shift1 = staggered_shift(n_embd)
        self.ff1 = HalfFeedForward(vocab_size, n_embd, token_bias)
        self.sa = ModernAttention(vocab_size, n_embd, n_head, block_size)
        self.shift2 = staggered_shift(n_embd)
        self.ff2 = HalfFeedForward(vocab_size, n_embd, token_bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, idx: Tensor, cache: ShiftCache | None = None) -> Tensor:
        x = x + self.dropout(self.ff1(shifted(norm(x), self.shift1, cache), idx))
        x = x + self.dropout(self.sa(norm(x), idx, cache))
        return x + self.dropout(self.ff2(shifted(norm(x), self.shift2, cache), idx))


class FastGPT(nn.Module):
    """Called like `GPT`. No weight belongs to a position, so the context can grow in training."""

    def __init__(
        self,
        vocab_size: int,
        n_embd: int = 128,
        n_head: int = 2,
        n_layer: int = 3,
        block_size: int = 256,
        dropout: float = 0.0,
        token_bias: bool = False,
    ) -> None:
        super().__init__()
        self.block_size = block_size
        self.tok_emb = nn.Embedding(vocab_size, n_embd)
        nn.init.normal_(self.tok_emb.weight, std=0.3)  # small, so that the blocks soon have a say
        self.blocks = nn.ModuleList(
            ModernBlock(vocab_size, n_embd, n_head, block_size, dropout, token_bias)
            for _ in range(n_layer)
        )
        self.head = zero_linear(n_embd, vocab_size)

    def new_caches(self) -> list[ShiftCache]:
        return [ShiftCache(self.block_size) for _ in self.blocks]

    def forward(
        self, idx: Tensor, targets: Tensor | None = None, caches: list[ShiftCache] | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """idx, targets: (B, T). Returns logits (B, T, vocab_size), and the loss or None."""
        length = idx.shape[1] + (caches[0].length if caches else 0)
        if length > self.block_size:
            raise ValueError(f"Got {length} tokens, but block_size is {self.block_size}.")
        x = self.tok_emb(idx)
        for i, block in enumerate(self.blocks):
            x = block(x, idx, caches[i] if caches else None)
        logits = self.head(norm(x)).float()  # bfloat16 is too coarse for the loss
        return logits, None if targets is None else next_token_loss(logits, targets)

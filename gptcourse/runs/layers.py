"""Linear layers for writing one token on a CPU, which takes as long as reading the weights does."""

import math

import torch
from torch import Tensor, nn

GROUPS = (96, 128, 64, 32)  # how many weights may share a scale, fastest first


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


class ByteLinear(nn.Module):
    """Linear layers on one input, side by side, that read 8-bit weights for a single token.

    x @ weight.T is a weighted sum of the weight's columns. That is what an embedding bag computes,
    and torch has one that turns bytes into float32 as it goes, so x itself is never rounded.
    """

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        weight = torch.cat([layer.weight.detach() for layer in layers])
        n_out, n_in = weight.shape
        group = next(size for size in GROUPS if n_out % size == 0)
        pieces = weight.view(-1, group, n_in).mT.reshape(-1, group)  # each a piece of one column
        self.bytes = torch.ops.quantized.embedding_bag_byte_prepack(pieces)
        self.rows = torch.arange(len(pieces), dtype=torch.int32)
        self.starts = self.rows[::n_in].contiguous()
        self.shape = (n_out // group, n_in)
        biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
        self.bias = torch.cat(biases) if biases else None  # all of the layers have one, or none

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() > self.shape[-1]:  # several tokens share one reading of the weights
            return torch.cat([layer(x) for layer in self.layers], dim=-1)
        shares = x.flatten().expand(self.shape).flatten()
        sums = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
            self.bytes, self.rows, self.starts, per_sample_weights=shares
        ).view(*x.shape[:-1], -1)
        return sums if self.bias is None else sums.add_(self.bias)


def suits_bytes(layer: nn.Linear) -> bool:
    """Only x86 has a fast kernel. Other processors get a plain loop, slower than float32."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    has_kernel = x86 and "fbgemm" in torch.backends.quantized.supported_engines
    plain = layer.weight.is_cpu and layer.weight.dtype == torch.float32
    return has_kernel and plain and layer.out_features % GROUPS[-1] == 0

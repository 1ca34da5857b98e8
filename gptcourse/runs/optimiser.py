"""Muon for the blocks' matrices and Adam for the rest, on one flat float32 copy of the weights.

Flat, an update takes a few large operations where `torch.optim` takes many small ones, the model
itself can be bfloat16, and a checkpoint is a handful of tensors.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from gptcourse.runs.plan import Plan
from solutions.extras.muon import orthogonalise

BETAS = (0.9, 0.99)
EMBEDDING_RATE = 2.0  # beside Adam's rate for the rest
TABLE_DECAY = 1 / 3  # how fast the embeddings and the head forget, beside the blocks' matrices


def even_rows(update: Tensor, variance: Tensor) -> Tensor:
    """A factor for each row, so that over time all learn alike (NorMuon). The total size stays.

    update: (N, rows, columns). variance: (N, rows, 1), a running average, which this advances.
    """
    squares = (update * update).sum(dim=2, keepdim=True) + 1e-12
    factors = variance.lerp_(squares, 0.05).rsqrt()
    return factors * (squares.sum(1, True) / (squares / variance).sum(1, True)).sqrt()


class Optimiser:
    def __init__(self, model: nn.Module, plan: Plan, bf16: bool) -> None:
        self.model, self.plan = model, plan
        self.precision = torch.bfloat16 if bf16 else torch.float32
        by_shape, tables, others = defaultdict(list), [], []
        layers = {getattr(layer, "weight", None): layer for layer in model.modules()}
        for name, weight in model.named_parameters():
            if name.startswith("blocks.") and isinstance(layers.get(weight), nn.Linear):
                by_shape[weight.shape].append(weight)
            elif isinstance(layers.get(weight), nn.Linear | nn.Embedding):
                tables.append(weight)
            else:
                others.append(weight)
        self.stacks = [(len(stack), *shape) for shape, stack in by_shape.items()]
        self.table_size = sum(weight.numel() for weight in tables)
        others = tables + others
        self.parameters = [weight for stack in by_shape.values() for weight in stack] + others
        self.sizes = [weight.numel() for weight in self.parameters]

        self.weights = torch.cat([weight.detach().flatten() for weight in self.parameters]).float()
        self.average = self.weights.clone()
        self.momentum = torch.zeros_like(self.weights)
        self.variance = self.weights.new_zeros(sum(weight.numel() for weight in others))
        embeddings = {weight for weight, layer in layers.items() if isinstance(layer, nn.Embedding)}
        rates = [
            torch.full((p.numel(),), EMBEDDING_RATE if p in embeddings else 1.0) for p in others
        ]
        self.rates = plan.adam_rate * torch.cat(rates).to(self.weights)
        self.row_variance = self.weights.new_zeros(sum(n * rows for n, rows, _ in self.stacks))
        # Tensors, so that a CUDA graph reads their present values when it is replayed.
        self.count, self.rate = self.weights.new_zeros(()), self.weights.new_zeros(())

    @torch.no_grad()
    def step(self) -> None:
        plan = self.plan
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        gradient = torch.cat([grad.flatten() for grad in grads]).float()
        self.count += 1
        sizes = [n * rows * columns for n, rows, columns in self.stacks] + [len(self.variance)]
        flat = (self.weights, gradient, self.momentum)
        *stacks, rest = zip(*(tensor.split(sizes) for tensor in flat), strict=True)

        rate = self.rate * plan.muon_rate
        rows = self.row_variance.split([n * rows for n, rows, _ in self.stacks])
        for shape, (weights, grad, momentum), row in zip(self.stacks, stacks, rows, strict=True):
            ahead = grad.lerp_(momentum.lerp_(grad, 1 - plan.momentum), plan.momentum)  # Nesterov
            update = orthogonalise(ahead.view(shape).to(self.precision)).float()
            scales = rate * even_rows(update, row.view(shape[0], -1, 1))
            weights.mul_(1 - rate * plan.weight_decay)
            weights.view(shape).addcmul_(
                update, scales, value=-(max(1, shape[1] / shape[2]) ** 0.5)
            )

        weights, grad, momentum = rest
        weights[: self.table_size].mul_(1 - rate * plan.weight_decay * TABLE_DECAY)
        momentum.lerp_(grad, 1 - BETAS[0])
        self.variance.lerp_(grad * grad, 1 - BETAS[1])
        spread = (self.variance / (1 - BETAS[1] ** self.count)).sqrt_().add_(1e-10)
        weights.addcdiv_(momentum * self.rates * (self.rate / (BETAS[0] ** self.count - 1)), spread)

        self.average.lerp_(self.weights, 1 / (1 + self.count / 10).clamp(max=plan.average_over))
        self.load(self.weights)

    @torch.no_grad()
    def load(self, flat: Tensor) -> None:
        """Puts these weights into the model."""
        for weight, values in zip(self.parameters, flat.split(self.sizes), strict=True):
            weight.copy_(values.view(weight.shape))

    def start_from(self, state_dict: dict[str, Tensor]) -> None:
        """Takes these weights at full precision, and the model's buffers with them."""
        self.model.load_state_dict(state_dict)
        names = {weight: name for name, weight in self.model.named_parameters()}
        self.weights.copy_(torch.cat([state_dict[names[p]].flatten() for p in self.parameters]))
        self.average.copy_(self.weights)

    def state_dict_of(self, flat: Tensor) -> dict[str, Tensor]:
        """The model's state dict, with these weights at full precision."""
        exact = dict(zip(self.parameters, flat.split(self.sizes), strict=True))
        named = self.model.state_dict(keep_vars=True)
        return {
            name: exact.get(tensor, tensor).view(tensor.shape) for name, tensor in named.items()
        }

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint must hold."""
        names = ("weights", "average", "momentum", "variance", "row_variance", "count")
        buffers = self.model.state_dict(keep_vars=True).items()
        return {
            **{name: getattr(self, name) for name in names},
            **{f"model.{name}": t for name, t in buffers if not isinstance(t, nn.Parameter)},
        }

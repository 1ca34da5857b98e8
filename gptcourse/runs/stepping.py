"""One training step, as fast as the device can take it."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gptcourse.runs.devices import has_bf16, mixed_precision
from gptcourse.runs.kernels import use_cpu_kernels
from gptcourse.runs.optimiser import Optimiser
from gptcourse.runs.plan import Plan, Request, token_cost
from gptcourse.runs.team import Team
from solutions.extras.modern import FastGPT

STEPS_BEFORE_CAPTURE = 3
# Work enough to keep each kind of device busy. Less would time only the launching of kernels.
PROBES = {"cpu": Plan(1, 2, 128, 64, 16), "cuda": Plan(4, 6, 384, 256, 64)}
OTHER_PROBE = Plan(4, 4, 256, 256, 16)


class Stepper:
    """Owns the model while it trains: on the device, and in bfloat16 where that pays."""

    def __init__(self, model: nn.Module, plan: Plan, request: Request, team: Team) -> None:
        self.device = team.device
        self.bf16 = has_bf16(self.device) and not request.fp32
        self.model = model.to(self.device).train()
        self.optimiser = Optimiser(model, plan, self.bf16)
        # The fast model is written for bfloat16. Others get autocast.
        self.precision: Callable[[], Any] = nullcontext
        if self.bf16 and request.model != "fast":
            self.precision = partial(mixed_precision, self.device, plan.n_embd)
        if self.bf16 and request.model == "fast":
            model.bfloat16()
        if self.device.type == "cpu":
            use_cpu_kernels(model, self.bf16)
        self.forward = model
        if team.size > 1:
            self.forward = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=request.model == "mine"
            )
        # A learner's code may read a tensor's value or make one on the CPU, which no graph can.
        self.graphed = self.device.type == "cuda" and team.size == 1 and request.model != "mine"
        self.graph: torch.cuda.CUDAGraph | None = None
        self.taken = 0  # steps, since the start or the last change of shape

    @property
    def warm(self) -> bool:
        """Whether the steps that load and compile kernels, and may take seconds, are over."""
        return self.taken > (STEPS_BEFORE_CAPTURE if self.graphed else 0)

    def __call__(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        """Updates the model from one batch. Returns the loss before the update."""
        self.optimiser.rate.fill_(rate)
        x, y = x.long().to(self.device), y.long().to(self.device)
        if self.graph is not None and x.shape != self.x.shape:
            self.graph, self.taken = None, 0
        self.taken += 1
        return self.replay(x, y) if self.graphed else self.update(x, y)

    def update(self, x: Tensor, y: Tensor) -> Tensor:
        for weight in self.optimiser.parameters:
            weight.grad = None
        with self.precision():
            _, loss = self.forward(x, y)
        loss.backward()
        self.optimiser.step()
        return loss.detach().float()

    def replay(self, x: Tensor, y: Tensor) -> Tensor:
        """`update` as a CUDA graph: one launch in place of a thousand.

        This follows "Whole-network capture" in PyTorch's notes on CUDA: a few real steps on a side
        stream, then a capture (which computes nothing) on inputs that stay at one address.
        """
        if self.taken <= STEPS_BEFORE_CAPTURE:
            if self.taken == 1:
                self.side = torch.cuda.Stream()
            self.side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side):
                loss = self.update(x, y)
            torch.cuda.current_stream().wait_stream(self.side)
            return loss
        if self.graph is None:
            self.x: Tensor = x.clone()
            self.y, self.graph = y.clone(), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.loss = self.update(self.x, self.y)
        self.x.copy_(x)
        self.y.copy_(y)
        self.graph.replay()
        return self.loss


def measure_speed(request: Request, device: torch.device) -> float:
    """In units of `token_cost` per second, from a few steps of a model typical for the device."""
    plan = PROBES.get(device.type, OTHER_PROBE)
    model = FastGPT(64, plan.n_embd, plan.n_head, plan.n_layer, plan.block_size)
    stepper = Stepper(model, plan, replace(request, model="fast"), Team(device))
    x = torch.randint(64, (plan.batch_size, plan.block_size))
    quickest = math.inf
    for _ in range(STEPS_BEFORE_CAPTURE + 2):
        started = time.perf_counter()
        stepper(x, x, rate=0.1).item()
        quickest = min(quickest, time.perf_counter() - started)
    return x.numel() * token_cost(plan.n_layer, plan.n_embd, 64) / quickest

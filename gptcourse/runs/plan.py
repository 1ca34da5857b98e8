"""From a budget and the length of a text to a model's size and a way to train it.

docs/performance.md says where the constants come from.
"""

import math
from dataclasses import astuple, dataclass, replace

from gptcourse.errors import CourseError
from gptcourse.runs.evaluation import MOST_MEASURED

SIZES = [(1, 32), (1, 64), (1, 96), (2, 96), (2, 128), (3, 128), (4, 160), (4, 192), (4, 256)]
SIZES += [(4, 384), (6, 512), (8, 768)]  # (n_layer, n_embd)
TOKENS_PER_WEIGHT = 2.5  # train the largest model that gets to read this much, if all of it is new
WEIGHTS_PER_CHARACTER = 8  # a larger model than this only memorises
DROPOUT_EPOCHS = 20  # for fewer passes over the text, weight decay is enough
MOST_EPOCHS = 40
GPU_SPEED = 5e12  # in `token_cost` per second; a slower GPU is better off with small batches
SMALL_VOCABULARY = 256  # with more characters, a table in each layer costs more than it gains
HELD_OUT_PIECES = 6  # at least: any one of them may be a table, or in another script


@dataclass(frozen=True)
class Request:
    """What the user asked for. None leaves the choice to `make_plan`."""

    model: str = "fast"
    seconds: float | None = None
    steps: int | None = None
    seed: int = 0
    n_layer: int | None = None
    n_head: int | None = None
    n_embd: int | None = None
    block_size: int | None = None
    batch_size: int | None = None
    fp32: bool = False


@dataclass(frozen=True)
class Plan:
    n_layer: int
    n_head: int
    n_embd: int
    block_size: int
    batch_size: int  # windows of block_size in each step
    steps: int | None = None  # the run ends at `steps` or `seconds`, whichever comes first
    seconds: float | None = None
    early_context: int | None = None  # shorter windows, and more of them, for most of the run
    dropout: float = 0.0
    muon_rate: float = 0.02
    adam_rate: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 0.0
    average_over: float = 1.0  # steps; the weights that are kept are a moving average
    held_out: int = 0  # characters of training text that only choose among the weights
    held_out_pieces: int = 1  # in this many pieces, spread evenly over it
    estimate_tokens: int = 1024  # for each point of the loss curve
    final_tokens: int = MOST_MEASURED  # of validation text, for the saved weights
    token_bias: bool = False

    def require_sound(self) -> None:
        counts = (self.block_size, self.batch_size, self.held_out_pieces, self.average_over)
        negative = any((value or 0) < 0 for value in astuple(self))
        if negative or min(counts) < 1 or not (self.steps or self.seconds):
            raise ValueError("its plan has an impossible number, or no end")

    def config(self, vocab_size: int) -> dict[str, float]:
        sizes: tuple[str, ...] = ("n_embd", "n_head", "n_layer", "block_size", "dropout")
        sizes += ("token_bias",) * self.token_bias  # which only the fast model takes
        return {"vocab_size": vocab_size, **{name: getattr(self, name) for name in sizes}}

    def memory(self, model: str, vocab_size: int, processes: int = 1) -> int:
        """Bytes, on the low side: the weights with the optimiser's copies, and one step's work."""
        weights = block_weights(self.n_layer, self.n_embd) + 2 * vocab_size * self.n_embd
        scores = 0 if model == "fast" else 4 * self.n_head * self.block_size
        per_token = self.n_layer * (48 * self.n_embd + scores) + 8 * vocab_size
        return 48 * weights + per_token * self.batch_size * self.block_size // processes

    def progress(self, step: int, elapsed: float) -> float:
        """From 0 to 1. Following the clock, the schedule ends on time even on a busy machine."""
        return min(1.0, max(step / (self.steps or math.inf), elapsed / (self.seconds or math.inf)))

    def rate(self, step: int, progress: float) -> float:
        """The share of the full learning rate: up over 20 steps, level, then down."""
        return min((step + 1) / 20, 1.0, 0.15 + (1 - progress) / 0.8)

    def context(self, progress: float) -> int:
        return self.early_context if self.early_context and progress < 0.75 else self.block_size


def block_weights(n_layer: int, n_embd: int) -> int:
    return 12 * n_layer * n_embd**2


def token_cost(n_layer: int, n_embd: int, vocab_size: int) -> int:
    """Roughly the arithmetic in training on one token. Each layer has a fixed overhead too."""
    return 6 * (block_weights(n_layer, n_embd) + 110_000 * n_layer + n_embd * vocab_size)


def make_plan(
    request: Request, n_train: int, vocab_size: int, speed: float = 0.0, gpu: bool = False
) -> Plan:
    """`speed` is in units of `token_cost` per second. A request for steps ignores it."""
    largest_batch = 32768 if gpu else 4096

    def affordable_tokens(size: tuple[int, int]) -> float:
        if request.steps:
            return request.steps * min(max(2 * request.steps, 1024), largest_batch)
        return (request.seconds or 0) * speed / token_cost(*size, vocab_size)

    def fits(size: tuple[int, int]) -> bool:
        tokens = affordable_tokens(size)
        worth = tokens / math.sqrt(1 + tokens / n_train)  # text that is read again teaches less
        most = min(worth / TOKENS_PER_WEIGHT, WEIGHTS_PER_CHARACTER * n_train)
        return block_weights(*size) <= most

    n_layer, n_embd = max(filter(fits, SIZES), default=SIZES[0])
    n_layer, n_head, n_embd = request.n_layer or n_layer, *heads_and_width(request, n_embd)
    affordable = affordable_tokens((n_layer, n_embd))
    tokens = affordable if request.steps else min(affordable, MOST_EPOCHS * n_train)

    block_size = request.block_size or (256 if tokens > 2.5e5 else 128 if tokens > 1e5 else 64)
    block_size = min(block_size, n_train // (4 if request.block_size else 32))
    wanted = min(max(1.5 * math.sqrt(tokens), 1024), largest_batch, n_train / 4)
    if gpu:  # smaller batches would leave it idle
        wanted = min(max(wanted, 16384), n_train / 32)
    batch_size = request.batch_size or max(1, round(wanted / block_size))
    batch = batch_size * block_size
    steps = request.steps or max(1, round(tokens / batch))
    epochs = steps * batch / n_train

    muon_rate = min(0.05, 0.025 * math.sqrt(128 / n_embd) * (1.4 if steps < 500 else 1))
    # Decay makes the weights forget. They should do so before the same text comes round again.
    memory = max(30.0, min(2 * steps, 0.75 * n_train / batch))
    grows = request.model == "fast" and not (request.block_size or gpu) and epochs < DROPOUT_EPOCHS
    held_out = min(n_train // 12, 8192) if epochs > 2 else 0
    piece = min(block_size + 1, max(held_out // HELD_OUT_PIECES, 12))
    plan = Plan(
        n_layer,
        n_head,
        n_embd,
        block_size,
        batch_size,
        steps=request.steps,
        early_context=max(32, block_size // 4) if grows and block_size >= 64 else None,
        dropout=0.0 if epochs < DROPOUT_EPOCHS else 0.2,
        muon_rate=muon_rate,
        adam_rate=muon_rate / 2,
        momentum=0.85 if steps < 500 else 0.9,
        weight_decay=1 / (muon_rate * memory),
        average_over=max(1.0, steps / 12),
        token_bias=request.model == "fast" and vocab_size <= SMALL_VOCABULARY,
        held_out=held_out,
        held_out_pieces=max(1, held_out // piece),
        estimate_tokens=min(max(1024, steps * batch // 1000), 2**17),
        final_tokens=max(MOST_MEASURED, steps * batch // 20),
    )
    if request.seconds is None:
        return plan
    # The last evaluation is part of the budget. A token of it costs a third of one trained on.
    final_share = min(min(plan.final_tokens, n_train / 9) / 3 / affordable, 0.25)
    most_steps = max(20, MOST_EPOCHS * n_train // batch)
    return replace(plan, steps=most_steps, seconds=request.seconds * (1 - final_share))


def heads_and_width(request: Request, n_embd: int) -> tuple[int, int]:
    """Few, wide heads. Whichever of the two the user left open is made to fit the other."""
    pair = 2 if request.model == "fast" else 1  # rotary positions turn channels in pairs
    if request.n_head and not request.n_embd:
        n_embd += -n_embd % (pair * request.n_head)
    n_embd = request.n_embd or n_embd
    fitting = (n for n in range(1, max(2, n_embd // 64) + 1) if n_embd % (pair * n) == 0)
    n_head = request.n_head or max(fitting, default=1)
    if n_embd % (pair * n_head):
        heads = f"{'twice ' * (pair - 1)}--n-head ({n_head})"
        raise CourseError(f"--n-embd ({n_embd}) must be a multiple of {heads}.")
    return n_head, n_embd

"""The order in which a run reads its text: all of it once, before any of it twice."""

import math

import torch
from torch import Tensor

GOLDEN = (math.sqrt(5) - 1) / 2  # steps of this share of a circle spread out most evenly
APART = 16  # steps between two parts of one piece, so that neighbouring batches differ


class Reader:
    """Cuts the text into pieces of `block_size`, and deals them out. It keeps no state.

    Windows drawn at random would leave a third of the text unread after one pass.
    """

    def __init__(self, data: Tensor, block_size: int, batch_size: int, seed: int) -> None:
        self.data, self.block_size, self.batch_size = data, block_size, batch_size
        self.pieces = max(1, (len(data) - 1) // block_size - 1)
        self.spare = len(data) - self.pieces * block_size  # each pass cuts at other places
        self.stride = round(GOLDEN * self.pieces)
        while math.gcd(self.stride, self.pieces) > 1:  # or it would miss some pieces
            self.stride += 1
        self.first = seed % len(data)

    def batch(self, step: int, context: int) -> tuple[Tensor, Tensor]:
        """x and y, each (windows, context). A shorter context gives more windows.

        Each is then part of a piece, whose other parts follow in later steps.
        """
        parts = self.block_size // context
        windows, place = parts * self.batch_size, step % (parts * APART)
        turn = place // APART
        dealt = (step - place) * self.batch_size + place % APART * windows + torch.arange(windows)
        piece = (self.first + dealt % self.pieces * self.stride) % self.pieces
        cut = (self.first + dealt // self.pieces * round(GOLDEN * self.spare)) % self.spare
        starts = cut + piece * self.block_size + (dealt + turn) % parts * context
        rows = self.data[starts[:, None] + torch.arange(context + 1)]
        return rows[:, :-1], rows[:, 1:]

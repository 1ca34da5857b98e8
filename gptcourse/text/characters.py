"""A text as numbers. A long one is taken in chunks, so that memory stays small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from solutions.batching import split_data

CHUNK = 1 << 18


def code_points(text: str, overlap: int = 0) -> Iterator[np.ndarray]:
    for start in range(0, len(text) - overlap, CHUNK):
        yield np.frombuffer(text[start : start + CHUNK + overlap].encode("utf-32-le"), "<u4")


def character_counts(text: str) -> dict[str, int]:
    """In sorted order. `collections.Counter` gives the same, many times slower."""
    counts = np.zeros(0x110000, dtype=np.int64)
    for chunk in code_points(text):
        found = np.bincount(chunk)
        counts[: len(found)] += found
    return {chr(point): int(counts[point]) for point in counts.nonzero()[0]}


def token_ids(text: str) -> tuple[list[str], torch.Tensor]:
    """The vocabulary and ids that `CharTokenizer` gives, in the smallest type that holds them."""
    chars = list(character_counts(text))
    dtype = "uint8" if len(chars) <= 2**8 else "int16" if len(chars) <= 2**15 else "int32"
    table = np.zeros(0x110000, dtype)
    table[[ord(char) for char in chars]] = np.arange(len(chars))
    ids = np.empty(len(text), dtype)
    for i, chunk in enumerate(code_points(text)):
        ids[i * CHUNK : (i + 1) * CHUNK] = table[chunk]
    return chars, torch.from_numpy(ids)


def training_length(text: str) -> int:
    """Where the lessons' `split_data` cuts this text, found without copying it."""
    positions: Any = range(len(text))
    return len(split_data(positions)[0])

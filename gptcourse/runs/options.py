"""Types for the command line's numbers."""

import argparse
import math
from collections.abc import Callable


def number(kind: type, least: float, most: float = 1e15) -> Callable[[str], float]:
    def convert(word: str) -> float:
        try:
            value = kind(word)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            noun = "a whole number" if kind is int else "a number"
            bound = f"at most {most:g}" if value > most else f"{least:g} or more"
            raise argparse.ArgumentTypeError(f"expected {noun}, {bound}, not {word!r}")
        return value

    return convert

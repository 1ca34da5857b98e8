"""Stage 1: text to integers and back."""

from collections.abc import Iterable


def build_vocab(text: str) -> list[str]:
    """Every distinct character of `text`, once each, in sorted order."""
    # BEGIN SOLUTION
    return sorted(set(text))
    # END SOLUTION


class CharTokenizer:
    """Numbers the characters of a text 0, 1, 2, ... in sorted order."""

    def __init__(self, text: str) -> None:
        """Sets `self.vocab_size`, and whatever `encode` and `decode` will need."""
        # BEGIN SOLUTION
        self.chars = build_vocab(text)
        self.ids = {char: i for i, char in enumerate(self.chars)}
        self.vocab_size = len(self.chars)
        # END SOLUTION

    def encode(self, text: str) -> list[int]:
        """One id for each character. A character outside the vocabulary is an error."""
        # BEGIN SOLUTION
        if unknown := set(text) - set(self.ids):
            raise ValueError(f"These characters are not in the vocabulary: {sorted(unknown)}")
        return [self.ids[char] for char in text]
        # END SOLUTION

    def decode(self, ids: Iterable[int]) -> str:
        """The string that `encode` would turn into these ids."""
        # BEGIN SOLUTION
        return "".join(self.chars[i] for i in ids)
        # END SOLUTION

"""The hash by which a run knows its text and its code. Runs store it, so it must never change."""

import hashlib


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8")).hexdigest()

"""Finding, reading and describing a corpus."""

from gptcourse.hashing import text_hash
from gptcourse.text.characters import token_ids, training_length
from gptcourse.text.choice import load_corpus, load_text, name_of, summary, use_text
from gptcourse.text.default import download, embedded_text
from gptcourse.text.measures import copied_share, real_word_share
from gptcourse.text.reading import Corpus
from gptcourse.text.report import describe_text, findings

__all__ = [
    "Corpus",
    "copied_share",
    "describe_text",
    "download",
    "embedded_text",
    "findings",
    "load_corpus",
    "load_text",
    "name_of",
    "real_word_share",
    "summary",
    "text_hash",
    "token_ids",
    "training_length",
    "use_text",
]

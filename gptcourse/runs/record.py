"""What a run knows about itself: its model, its text, and the weights that it holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from safetensors import SafetensorError
from torch import Tensor

from gptcourse.errors import CourseError, in_one_line
from gptcourse.files import write_atomically
from gptcourse.runs.evaluation import Baselines
from gptcourse.runs.plan import Plan, Request
from gptcourse.runs.tensors import read_notes, write_tensors
from gptcourse.work import load_source
from solutions.extras.modern import FastGPT
from solutions.model import GPT
from solutions.tokenizer import CharTokenizer

FORMAT = 2
RECORD, WEIGHTS, CHECKPOINT = "run.json", "model.safetensors", "checkpoint.safetensors"
# The weights' file has these fields too, since a crash can come between its write and run.json's.
SETTLED = ("model", "source", "vocabulary", "text_hash")
MEASURED = ("step", "val_loss", "estimated")
History = list[tuple[int, float, float]]
T = TypeVar("T")


class Origin(NamedTuple):
    """Where a stopped run finds its text again."""

    path: str
    encoding: str | None


@dataclass
class Record:
    """What run.json holds. A field that format 1 lacked, and that can't be worked out, is None."""

    model: str  # "fast", "classic" or "mine"
    config: dict[str, Any]  # the keyword arguments of the model's class
    source: str | None  # for "mine", the hash of the code
    vocabulary: str
    text_hash: str
    history: History = field(default_factory=list)
    training: dict[str, Any] | None = None  # how `gptcourse train` went about it
    recipe: dict[str, Any] | None = None  # how a notebook did
    step: int | None = None  # of the saved weights, which need not be the last
    val_loss: float | None = None  # of the saved weights
    estimated: bool = False  # whether val_loss comes from a sample of the validation text
    text_name: str | None = None
    text_length: int | None = None
    baselines: Baselines | None = None
    format: int = FORMAT

    @property
    def has_weights(self) -> bool:
        return bool(self.history) or not self.training

    @property
    def resumable(self) -> bool:
        return self.training is not None and "result" not in self.training

    def describe(self) -> str:
        """Such as "step 2,000, validation loss 1.62"."""
        loss = "not measured" if self.val_loss is None else f"{self.val_loss:.2f}"
        step = "" if self.step is None else f"step {self.step:,}, "
        return f"{step}validation loss {'about ' * self.estimated}{loss}"

    def command(self) -> str | None:
        """The command that trains such a model again, if one trained this."""
        if self.training is None:
            return None
        given = self.training["request"].items()
        flags = [flag(name, value) for name, value in given if value != getattr(Request, name)]
        return " ".join(["gptcourse train TEXT", *flags])

    def build(self) -> Any:
        """A new model of the run's kind and size."""
        if self.model == "mine":
            return load_source(str(self.source)).GPT(**self.config)
        return {"fast": FastGPT, "classic": GPT}[self.model](**self.config)

    def write(self, folder: Path, weights: Mapping[str, Tensor] | None = None) -> None:
        fields = asdict(self) | {"baselines": self.baselines and self.baselines._asdict()}
        if weights is not None:
            notes = {name: fields[name] for name in ("config", *SETTLED, *MEASURED)}
            write_tensors(folder / WEIGHTS, weights, notes)
        write_atomically(folder / RECORD, json.dumps(fields, indent=1) + "\n")


def flag(name: str, value: object = True) -> str:
    """A field of `Request`, as it is typed."""
    return f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Whatever is wrong with the folder's files becomes one line that names it."""
    try:
        yield
    except CourseError as error:
        raise CourseError(f"The run in {folder} can't be opened. {error}") from None
    except Exception as error:  # an edited file can fail in any way, and so can a learner's code
        raise CourseError(f"The run in {folder} is damaged ({in_one_line(error)}).") from None


def read_record(folder: Path) -> Record:
    if not (folder / RECORD).is_file():
        cause = f"it has no {RECORD}" if folder.exists() else "it does not exist"
        raise CourseError(f"{folder} is not a run: {cause}.")
    with reading(folder):
        fields = json.loads((folder / RECORD).read_bytes())
        if fields["format"] > FORMAT:
            raise CourseError(f"It has a newer format ({fields['format']}): update gptcourse.")
        fields["history"] = [(int(at), float(a), float(b)) for at, a, b in fields["history"]]
        if levels := fields.get("baselines"):
            fields["baselines"] = typed(Baselines, levels)
        if fields["format"] == 1:
            fields |= measured_in_format_1(folder, fields) | {"format": FORMAT}
        if (folder / WEIGHTS).exists() and (notes := read_notes(folder / WEIGHTS)):
            fields |= agreed(fields, notes)
        record = typed(Record, fields)
        require_sound(record)
    return record


def typed(kind: type[T], fields: Mapping[str, Any]) -> T:
    """`kind(**fields)`, if each field holds what its annotation says."""
    for name, hint in get_type_hints(kind).items():
        options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        allowed = [get_origin(option) or option for option in options] + [int] * (float in options)
        if name in fields and not isinstance(fields[name], tuple(allowed)):
            raise ValueError(f"{name} can't be {fields[name]!r}")
    return kind(**fields)


def agreed(fields: dict[str, Any], notes: dict[str, Any]) -> dict[str, Any]:
    """What the weights say of themselves, unless run.json describes some other model."""
    said = {**fields, **fields["config"]}
    truth = {name: notes[name] for name in SETTLED} | notes["config"]
    del truth["block_size"]  # the fast model's grows as it trains
    for name, value in truth.items():
        if said.get(name) != value:
            raise CourseError(f"Its {RECORD} has been edited: {name} was {value!r}.")
    return notes


def require_sound(record: Record) -> None:
    if list(record.vocabulary) != CharTokenizer(record.vocabulary).chars:
        raise ValueError("its vocabulary is out of order")
    if len(record.vocabulary) != record.config["vocab_size"]:
        raise ValueError("its vocabulary does not fit its model")
    if any(value < 1 for name, value in record.config.items() if name.startswith(("n_", "block_"))):
        raise ValueError("its model has a size below 1")
    if record.training is not None:
        typed(Request, record.training["request"])
        typed(Plan, record.training["plan"]).require_sound()
        if record.resumable:
            typed(Origin, record.training["text"])
            float(record.training.get("elapsed", 0))


def measured_in_format_1(folder: Path, fields: dict[str, Any]) -> dict[str, Any]:
    """Only the command line noted which weights it kept: at the end, and in its checkpoint."""
    if result := (fields["training"] or {}).get("result"):
        return {"step": result["kept_step"], **{name: result[name] for name in MEASURED[1:]}}
    try:
        step = read_notes(folder / CHECKPOINT)["kept_step"]
        loss = {at: val_loss for at, _, val_loss in fields["history"]}[step]
    except (OSError, SafetensorError, LookupError, ValueError):  # the weights open without it
        return {}
    return {"step": step, "val_loss": loss, "estimated": True}

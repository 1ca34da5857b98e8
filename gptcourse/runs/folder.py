"""The run folder: written by notebook 6 and by `gptcourse train`, and holding only data."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gptcourse.errors import CourseError, in_one_line
from gptcourse.files import require_vacant, write_atomically
from gptcourse.runs.evaluation import MOST_MEASURED, baselines, validation_loss
from gptcourse.runs.record import WEIGHTS, History, Record, read_record, reading
from gptcourse.runs.tensors import read_tensors
from gptcourse.settings import work_folder
from gptcourse.text import name_of, text_hash, token_ids, training_length
from gptcourse.work import keep_source
from gptcourse.work.assembly import assemble
from solutions.batching import split_data
from solutions.tokenizer import CharTokenizer


@dataclass(frozen=True)
class Run:
    """A trained model, on the CPU and in eval mode, with all that was saved beside it."""

    folder: Path
    model: Any = field(repr=False)
    tokenizer: CharTokenizer = field(repr=False)
    history: History = field(repr=False)
    before: str = field(repr=False)
    after: str = field(repr=False)
    record: Record = field(repr=False)

    def encode(self, prompt: str) -> Tensor:
        """The prompt as a (1, T) tensor of ids."""
        if unknown := sorted(set(prompt) - set(self.tokenizer.chars)):
            raise CourseError(
                f"The prompt has characters that the model's text did not: {str(unknown)[1:-1]}."
            )
        return torch.tensor([self.tokenizer.encode(prompt)], dtype=torch.long)


def kind_of(source: str) -> tuple[str, str | None]:
    """Code that is all the reference's needs no keeping, so its runs open on any machine."""
    return ("classic", None) if source == assemble({}).source() else ("mine", keep_source(source))


def new_folder(folder: str | Path | None = None) -> Path:
    """Makes `folder`, or else the next numbered one in the work folder."""
    if folder is None:
        runs = work_folder() / "runs"
        runs.mkdir(parents=True, exist_ok=True)
        numbers = [int(path.name) for path in runs.glob("*") if path.name.isdecimal()]
        for number in count(max(numbers, default=0) + 1):
            with suppress(FileExistsError):  # another process took this number
                (runs / f"{number:03}").mkdir()
                return runs / f"{number:03}"
    assert folder is not None
    folder = Path(folder).expanduser()
    require_vacant(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def note_text(record: Record, text: str, data: Tensor) -> None:
    """Puts into the record what describes its text. `data` is that text's ids."""
    train_data, val_data = split_data(data)
    record.text_name, record.text_length = record.text_name or name_of(text), len(text)
    record.baselines = record.baselines or baselines(
        train_data[:5_000_000], val_data[:500_000], len(record.vocabulary)
    )


def note_loss(record: Record, model: nn.Module, val_data: Tensor, at_most: int) -> None:
    record.val_loss = validation_loss(model, val_data, at_most=at_most)
    record.estimated = at_most < len(val_data)


def write_plot(folder: Path, record: Record) -> None:
    from gptcourse.views.curves import run_figure  # sampling has no need of matplotlib

    if record.history:
        png = io.BytesIO()
        run_figure(record).savefig(png, format="png", dpi=110)
        write_atomically(folder / "loss.png", png.getvalue())


class Saver:
    """Saves a `GPT(**config)` whose code is `source`, always into the same new folder.

    A model that would not open again is refused here, before anyone has waited for it to train.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        config: Mapping[str, Any],
        source: str,
        text: str,
        before: str,
        recipe: Mapping[str, Any] | None = None,
        folder: str | Path | None = None,
    ) -> None:
        chars, data = token_ids(text)
        if config["vocab_size"] != len(chars):
            raise CourseError(
                f"This model can't be saved: its vocab_size is {config['vocab_size']}, and the "
                f"text has {len(chars)} distinct characters. Make it with the text's vocab_size."
            )
        kind, digest = kind_of(source)
        self.record = Record(kind, dict(config), digest, "".join(chars), text_hash(text))
        self.record.recipe = dict(recipe) if recipe else None
        note_text(self.record, text, data)
        self.model, self.before = model, before
        self.train_data, self.val_data = split_data(data)
        self.wanted = folder
        self.folder: Path | None = None
        self.require_that_it_opens()

    def weights(self) -> dict[str, Tensor]:
        """Under the names that they have without `torch.compile`'s wrappers."""
        return {name.replace("_orig_mod.", ""): t for name, t in self.model.state_dict().items()}

    @torch.no_grad()
    def require_that_it_opens(self) -> None:
        was_training, weight = self.model.training, next(self.model.parameters())
        try:
            with torch.random.fork_rng(devices=[]):
                twin = self.record.build().to(weight.device, weight.dtype).eval()
            twin.load_state_dict(self.weights())
            idx = self.val_data[None, : twin.block_size].to(weight.device, torch.long)
            logits = twin(idx)[0], self.model.eval()(idx)[0]
            torch.testing.assert_close(*logits, atol=0.01, rtol=0.01, equal_nan=True)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise CourseError(
                "This model can't be saved: it is not the GPT that its code and sizes build, so it "
                f"would not open again. Make the change in your answer. ({in_one_line(error)})"
            ) from None
        finally:
            self.model.train(was_training)

    def __call__(
        self,
        history: Sequence[Sequence[float]],
        after: str = "",
        step: int | None = None,
        at_most: int = MOST_MEASURED,
    ) -> Path:
        """Without `step`, the weights are those of the last save, or else of the last row."""
        record = self.record
        record.history = [(int(at), float(train), float(val)) for at, train, val in history]
        if step is not None:
            record.step = step
        elif record.step is None and history:
            record.step = record.history[-1][0]
        note_loss(record, self.model, self.val_data, at_most)
        self.folder = folder = self.folder or new_folder(self.wanted)
        record.write(folder, self.weights())
        write_atomically(folder / "before.txt", self.before)
        write_atomically(folder / "after.txt", after)
        write_plot(folder, record)
        return folder

    def add_sample(self, after: str) -> Path:
        """Apart from the save, so that no weights wait on a sampler."""
        assert self.folder is not None
        write_atomically(self.folder / "after.txt", after)
        return self.folder


def save_run(
    model: nn.Module,
    *,
    history: Sequence[Sequence[float]],
    after: str,
    step: int | None = None,
    **details: Any,
) -> Path:
    """Saves a model once, and returns the folder. `details` are those of `Saver`."""
    return Saver(model, **details)(history, after, step)


def load_run(folder: str | Path, text: str | None = None) -> Run:
    """Opens a run. Nothing in its folder is executed.

    If `text` is the run's own, whatever a killed run or an older format left open is measured.
    """
    folder = Path(folder).expanduser()
    record = read_record(folder)
    with reading(folder), torch.random.fork_rng(devices=[]):  # building draws random weights
        if not record.has_weights:
            raise CourseError("It stopped before its first save: train with --resume.")
        weights, sizes = read_tensors(folder / WEIGHTS)[0], record.config
        if sizes.get("n_layer", 0) * sizes.get("n_embd", 0) ** 2 > sum(
            map(torch.numel, weights.values())
        ):
            raise ValueError("its model is larger than its weights")  # and may not fit in memory
        model = record.build()
        model.load_state_dict(weights)
        before, after = (
            path.read_bytes().decode("utf-8", "replace") if path.exists() else ""
            for path in (folder / "before.txt", folder / "after.txt")
        )
    if text is not None and left_open(record, text):
        data = token_ids(text)[1]
        note_text(record, text, data)
        if record.val_loss is None or record.estimated:
            note_loss(record, model, split_data(data)[1], MOST_MEASURED)
    tokenizer = CharTokenizer(record.vocabulary)
    return Run(folder, model.eval(), tokenizer, record.history, before, after, record)


def left_open(record: Record, text: str) -> bool:
    """Whether the record lacks something that can be learned from this text."""
    rough = record.estimated and len(text) - training_length(text) < MOST_MEASURED
    return (rough or record.text_length is None) and record.text_hash == text_hash(text)

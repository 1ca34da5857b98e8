"""The files of a standalone repository, made from the learner's parts."""

import ast
import io
import re
import sys
from dataclasses import dataclass
from importlib import metadata, resources
from typing import Any

import torch

from gptcourse.work.assembly import assemble, core_exercises, heading, reference_part
from gptcourse.work.parts import Saved
from gptcourse.work.syntax import imports_in

DOCSTRING = '''"""A character-level GPT, from the tokenizer to the sampler, in one file.

python gpt.py train input.txt
python gpt.py sample --prompt "The "

In shapes, B counts the windows in a batch and T the positions in a window.
"""

'''

README = """\
# My GPT

A character-level transformer in one file, `gpt.py`, written in the course "Build your own GPT".

```
pip install -r requirements.txt
python gpt.py train input.txt
python gpt.py sample
python -m pytest
```

{text}
Training takes a few minutes on a laptop, and saves each new model in `models/`.
`sample` uses the newest. Add `--help` to either command for its options.

## The trained model

{model}

## Who wrote what

{authors}

The command line at the end of `gpt.py` and the tests come from the course.
"""

MODEL = """\
`models/1.pt` holds {parameters:,} parameters. At the last evaluation, at step {step:,},
the training loss was {train:.3f} and the validation loss {val:.3f}, in nats per character.

![Training and validation loss by step](loss.png)

Before training:

{before}

After training:

{after}"""


@dataclass(frozen=True)
class Trained:
    """A run whose weights are known to suit the exported code."""

    model: torch.nn.Module
    config: dict[str, Any]
    chars: str
    history: list[tuple[int, float, float]]
    before: str
    after: str
    curve: bytes  # a PNG


def template(name: str) -> str:
    return (resources.files("gptcourse.work.template") / name).read_text(encoding="utf-8")


def needed_exercises(saved: Saved) -> list[str]:
    """Those that the command line or the tests depend on, which leaves out some warm-ups."""
    users, needed = template("command_line.py") + template("checkpoints.py"), []
    for name in reversed(core_exercises()):
        if re.search(rf"\b{name}\b", users):
            needed.append(name)
            users += saved.parts.get(name) or reference_part(name)
    return needed[::-1]


def program(saved: Saved) -> str:
    assembly = assemble(saved.parts, only=needed_exercises(saved))
    assembly.statements.append(heading("The command line"))
    assembly.add(template("command_line.py"))
    return DOCSTRING + assembly.source()


def requirements(source: str) -> str:
    imported = {found.package for node in ast.walk(ast.parse(source)) for found in imports_in(node)}
    lines = {"torch>=2.9", "numpy", "pytest"}  # torch warns if numpy is missing
    for package in imported - {"torch", "numpy", *sys.stdlib_module_names}:
        lines |= set(metadata.packages_distributions().get(package, [package]))
    return "".join(f"{line}\n" for line in sorted(lines))


def fenced(sample: str) -> str:
    """A code block that no backticks in the sample can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", sample))])
    return f"{fence}text\n{sample}\n{fence}"


def authors(saved: Saved) -> str:
    needed = needed_exercises(saved)
    groups = {
        "Written by me": [name for name in needed if name in saved.parts],
        "From the course's reference answers": [name for name in needed if name not in saved.parts],
        "Warm-ups that I solved, left out as nothing here uses them": [
            name for name in core_exercises() if name in saved.parts and name not in needed
        ],
    }
    lists = {title: ", ".join(f"`{name}`" for name in names) for title, names in groups.items()}
    return "\n".join(f"- {title}: {names}." for title, names in lists.items() if names)


def repository(saved: Saved, trained: Trained | str, text: str | None) -> dict[str, str | bytes]:
    """Each file's content, by its path. `trained` is a model, or the reason why there is none."""
    source = program(saved)
    files: dict[str, str | bytes] = {
        "gpt.py": source,
        "test_gpt.py": template("checkpoints.py"),
        "requirements.txt": requirements(source),
        ".gitignore": "__pycache__/\n.pytest_cache/\n.venv/\n" + "input.txt\n" * (text is None),
    }
    if text is None:
        about_text = "No text is included: use any UTF-8 text file as `input.txt`."
    else:
        about_text = "`input.txt` is included, and any other UTF-8 text file will do."
        files["input.txt"] = text
    if isinstance(trained, str):
        about_model = f"No weights are included: {trained}."
    else:
        weights, state = io.BytesIO(), trained.model.state_dict()
        torch.save({"config": trained.config, "chars": trained.chars, "weights": state}, weights)
        files |= {"models/1.pt": weights.getvalue(), "loss.png": trained.curve}
        step, train, val = trained.history[-1]
        about_model = MODEL.format(
            parameters=sum(parameter.numel() for parameter in trained.model.parameters()),
            step=step,
            train=train,
            val=val,
            before=fenced(trained.before),
            after=fenced(trained.after),
        )
    files["README.md"] = README.format(text=about_text, model=about_model, authors=authors(saved))
    return files

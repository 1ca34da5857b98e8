import random
import subprocess
import sys

import pytest
import torch

from gptcourse.cli import main
from gptcourse.lessons.demos import trained_run
from gptcourse.runs import load_run, save_run
from gptcourse.work import mine
from gptcourse.work.assembly import reference_part
from gptcourse.work.modules import run_source
from gptcourse.work.parts import save_part

TEXT = " ".join(random.Random(0).choices(["unpublished", "diary", "entry\n", "naïve"], k=400))
CONFIG = {"vocab_size": len(set(TEXT)), "n_embd": 8, "n_head": 2, "n_layer": 1, "block_size": 8}
FEED_FORWARD = reference_part("FeedForward").replace("nn.GELU(),", "main(),  # my own comment")
FEED_FORWARD = f"from torch.nn import ReLU as main\n{FEED_FORWARD}"  # gpt.py has a main too
WITHOUT_THE_COURSE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["gptcourse", "solutions", "helpers"]))
sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__")
"""


def train_a_model(loss=2.125, text=TEXT):
    code, history = mine(quiet=True), [(0, 3.0, 3.1), (10, 2.0, loss)]
    story = {"history": history, "before": "zq ``` <b>", "after": "a diary"}
    return save_run(code.GPT(**CONFIG), config=CONFIG, source=code.__source__, text=text, **story)


@pytest.fixture
def export(tmp_path):
    def export(*options):
        assert main(["export", str(tmp_path / "my gpt"), *options]) == 0
        return tmp_path / "my gpt"

    return export


def test_it_trains_samples_and_passes_its_tests_without_the_course(export, tmp_path, monkeypatch):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    monkeypatch.setenv("GPTCOURSE_TEXT", str(tmp_path / "text.txt"))
    save_part("FeedForward", FEED_FORWARD)
    train_a_model()
    folder = export("--include-text")
    shipped = (folder / "models" / "1.pt").read_bytes()

    def python(*words):
        command = [sys.executable, "-c", WITHOUT_THE_COURSE, *words]
        return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")

    log = python("gpt", "train", "input.txt", "--steps=40", "--n-layer=1", "--n-embd=32").stdout
    losses = [float(line.split()[-1]) for line in log.splitlines() if line.startswith("step")]
    assert losses[-1] < 0.7 * losses[0]
    sample = python("gpt", "sample", "--prompt", "naï", "--tokens", "20").stdout
    assert sample.startswith("naï") and len(sample) == 24
    refused = python("gpt", "sample", "--model", "models/1.pt", "--prompt", "Z")
    assert refused.returncode == 1 and "'Z'" in refused.stderr and refused.stderr.count("\n") == 1
    assert "7 passed" in python("pytest", "-q").stdout
    assert (folder / "models" / "1.pt").read_bytes() == shipped


def test_it_holds_the_learners_code_and_weights_but_not_their_text(export):
    save_part("FeedForward", FEED_FORWARD)
    run = load_run(train_a_model())
    save_part("keep_top_k", reference_part("keep_top_k") + "  # written after training")
    folder = export()
    source, readme = ((folder / name).read_text("utf-8") for name in ("gpt.py", "README.md"))
    assert "# my own comment" in source and "# written after training" in source
    assert "Written by me: `FeedForward`, `keep_top_k`." in readme
    assert "reference answers: `build_vocab`" in readme
    assert "2.125" in readme and "````text\nzq ``` <b>\n````" in readme
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert not any(b"unpublished" in path.read_bytes() for path in folder.rglob("*.*"))

    saved, idx = torch.load(folder / "models" / "1.pt"), torch.arange(8)[None]
    model = run_source(source).GPT(**saved["config"]).eval()
    model.load_state_dict(saved["weights"])
    assert torch.equal(model(idx)[0], run.model(idx)[0])


@pytest.mark.parametrize("edit", [("ReLU", "GELU"), ("4 *", "2 *")], ids=["function", "shapes"])
def test_weights_from_other_code_are_left_out_and_it_says_so(export, edit, capsys):
    save_part("FeedForward", FEED_FORWARD)
    train_a_model()
    save_part("FeedForward", FEED_FORWARD.replace(*edit))
    folder = export()
    assert not (folder / "models").exists()
    assert "run 001 was trained by a different model" in capsys.readouterr().out
    assert "No weights are included" in (folder / "README.md").read_text("utf-8")


def test_an_older_run_stands_in_for_a_damaged_one(export):
    train_a_model()
    (train_a_model() / "model.safetensors").write_bytes(b"")
    assert (export() / "models" / "1.pt").exists()


def test_a_false_start_does_not_hide_a_finished_run(export, capsys):
    finished, _ = train_a_model(), train_a_model(loss=3.05)
    assert trained_run(TEXT).folder == finished
    assert "2.125" in (export() / "README.md").read_text("utf-8")
    assert f"The weights are from {finished}" in capsys.readouterr().out


def test_a_model_of_another_text_is_exported_only_by_name(export, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GPTCOURSE_TEXT", str(tmp_path / "text.txt"))
    _, private = train_a_model(), train_a_model(loss=1.375, text=TEXT * 2)
    (tmp_path / "text.txt").write_text(TEXT * 3, encoding="utf-8")
    assert main(["export", str(tmp_path / "neither")]) == 1
    assert "--run" in capsys.readouterr().err and not (tmp_path / "neither").exists()

    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    assert "2.125" in (export() / "README.md").read_text("utf-8")
    assert main(["export", str(tmp_path / "named"), "--run", str(private)]) == 0
    assert "1.375" in (tmp_path / "named" / "README.md").read_text("utf-8")


def test_what_an_answer_imports_is_required(export):
    save_part("build_vocab", "import chardet\ndef build_vocab(text):\n    return chardet\n")
    assert "chardet" in (export() / "requirements.txt").read_text().split()


def test_nothing_is_overwritten(export, capsys):
    (mine_now := export() / "gpt.py").write_text("edited")
    assert main(["export", str(mine_now.parent)]) == main(["export", str(mine_now)]) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert mine_now.read_text() == "edited"

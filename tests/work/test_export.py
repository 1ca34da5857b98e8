import errno
import os
import random
import shutil
import subprocess
import sys

import pytest
import torch

import helpers
from gptcourse.cli import main
from gptcourse.errors import CourseError
from gptcourse.lessons.demos import trained_run
from gptcourse.lessons.questions import keep_experiment
from gptcourse.runs import baselines, load_run, save_run, validation_loss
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


def train_a_model(steps=0, text=TEXT):
    """Its curve is made up, so that a loss which is read off the curve is plainly wrong."""
    torch.manual_seed(0)
    code, history = mine(quiet=True), [(0, 3.0, 3.1), (10, 0.5, 0.125 * (1 + steps))]
    model = code.GPT(**CONFIG)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(steps):
        code.train_step(model, optimizer, *code.get_batch(halves(text)[0], 8, 8))
    story = {"history": history, "before": "zq ``` <b>", "after": "a diary"}
    return save_run(model, config=CONFIG, source=code.__source__, text=text, **story)


def halves(text):
    code = mine(quiet=True)
    return code.split_data(torch.tensor(code.CharTokenizer(text).encode(text)))


def true_loss(run, text=TEXT):
    return f"**{validation_loss(load_run(run).model, halves(text)[1]):.3f}**"


def train_by_command(path, *options):
    sizes = "--steps 3 --n-layer 1 --n-head 1 --n-embd 8 --block-size 8 --batch-size 2"
    assert main(["train", str(path), *sizes.split(), *map(str, options)]) == 0


def readme_of(folder):
    return (folder / "README.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def course_text(tmp_path, monkeypatch):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    monkeypatch.setenv("GPTCOURSE_TEXT", str(tmp_path / "text.txt"))
    return tmp_path / "text.txt"


@pytest.fixture(autouse=True)
def no_page_unless_tested(request, monkeypatch):
    """A page takes seconds to make."""
    if "page" not in request.node.name:
        monkeypatch.setattr("gptcourse.exporting.writing.html", lambda run: b"")


@pytest.fixture
def diary(tmp_path):
    (tmp_path / "my_diary.txt").write_text(TEXT.replace("entry", "secret"), encoding="utf-8")
    return tmp_path / "my_diary.txt"


@pytest.fixture
def export(tmp_path):
    def export(*options, status=0):
        assert main(["export", str(tmp_path / "my gpt"), *map(str, options)]) == status
        return tmp_path / "my gpt"

    return export


@pytest.fixture
def gpt_py(monkeypatch):
    """Runs an exported command line in this process."""

    def run(folder, *words):
        program = run_source((folder / "gpt.py").read_text("utf-8"))
        program.MODELS = folder / "models"
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["gpt.py", *words])
        program.main()

    return run


def test_it_trains_samples_and_passes_its_tests_without_the_course(export):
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
    sample = python("gpt", "sample", "--prompt", r"naï\n", "--tokens", "20").stdout
    assert sample.startswith("naï\n") and len(sample) == 25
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
    assert "````text\nzq ``` <b>\n````" in readme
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
    assert "001 was trained by a different model" in capsys.readouterr().out
    assert "No weights are included" in (folder / "README.md").read_text("utf-8")


def test_an_older_run_stands_in_for_a_damaged_one(export):
    train_a_model()
    (train_a_model() / "model.safetensors").write_bytes(b"")
    assert (export() / "models" / "1.pt").exists()


def test_the_readme_quotes_the_saved_weights_own_loss(export, tmp_path):
    run = train_a_model()
    keep_experiment("Does width help?", {"wide": [1.5]}, "A little.", TEXT)
    keep_experiment("Of another text?", {"wide": [1.5]}, "Yes.", TEXT * 2)
    readme = readme_of(folder := export())
    assert true_loss(run) in readme and "0.125" not in readme
    assert f"(bigram) | {baselines(*halves(TEXT), len(set(TEXT))).bigram:.3f} |" in readme
    assert "Does width help?" in readme and "Of another text?" not in readme
    assert str(tmp_path) not in readme
    for picture in ("model.svg", "loss.png", "attention.svg"):
        assert f"]({picture})" in readme and (folder / picture).stat().st_size


def test_a_false_start_does_not_hide_a_finished_run(export, capsys):
    finished, _ = train_a_model(steps=30), train_a_model()
    assert trained_run(TEXT).folder == finished
    assert true_loss(finished) in readme_of(export())
    assert f"The weights are from {finished}" in capsys.readouterr().out


def test_a_model_of_another_text_is_exported_only_by_name(export, course_text, capsys):
    ours, private = train_a_model(), train_a_model(steps=30, text=TEXT * 2)
    course_text.write_text(TEXT * 3, encoding="utf-8")
    assert not export(status=1).exists() and "--run" in capsys.readouterr().err

    course_text.write_text(TEXT, encoding="utf-8")
    assert true_loss(ours) in readme_of(folder := export())
    shutil.rmtree(folder)
    assert true_loss(private, TEXT * 2) in readme_of(export("--run", private))


def test_a_title_replaces_the_file_s_name(export, diary, tmp_path):
    train_by_command(diary, "--model", "mine", "--out", tmp_path / "my-run")
    folder = export("--run", tmp_path / "my-run", "--title", "A year\nabroad")
    assert "# A GPT that learned A year abroad\n" in readme_of(folder)
    assert not any(diary.name.encode() in path.read_bytes() for path in folder.rglob("*.*"))


def test_a_model_goes_out_with_its_own_text_or_with_none(export, diary, tmp_path, capsys):
    train_by_command(diary, "--model", "mine", "--out", tmp_path / "my-run")
    assert not export("--include-text", status=1).exists()
    assert "my_diary.txt" in capsys.readouterr().err

    folder = export("--include-text", "--run", tmp_path / "my-run")
    assert (folder / "input.txt").read_text("utf-8") == diary.read_text("utf-8")
    assert r"# A GPT that learned my\_diary.txt" in readme_of(folder)

    shutil.rmtree(folder)
    diary.write_text(diary.read_text("utf-8") + "and more since", encoding="utf-8")
    assert not export("--include-text", "--run", tmp_path / "my-run", status=1).exists()


def test_a_text_that_the_model_never_saw_stays_private(export, diary, monkeypatch):
    run = train_a_model()
    monkeypatch.setenv("GPTCOURSE_TEXT", str(diary))
    assert not export("--include-text", status=1).exists()
    assert not export("--include-text", "--run", run, status=1).exists()


def test_a_run_that_was_saved_elsewhere_is_found(export, course_text, tmp_path):
    train_by_command(course_text, "--model", "mine", "--out", tmp_path / "my-run")
    assert true_loss(tmp_path / "my-run") in readme_of(export())


@pytest.mark.parametrize(("model", "cause"), [("fast", "fast model"), ("mine", "different model")])
def test_a_named_run_that_cannot_go_is_an_error(
    export, course_text, tmp_path, capsys, model, cause
):
    train_by_command(course_text, "--model", model, "--out", tmp_path / "my-run")
    save_part("FeedForward", FEED_FORWARD)
    assert not export("--run", tmp_path / "my-run", status=1).exists()
    assert cause in capsys.readouterr().err


def test_an_export_that_fails_half_way_leaves_its_folder_free(export, monkeypatch):
    train_a_model()
    room = [None, None]

    def fsync(_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    with monkeypatch.context() as full_disk:
        full_disk.setattr(os, "fsync", fsync)
        assert list(export(status=1).iterdir()) == []
    assert (export() / "models" / "1.pt").exists()


def test_a_path_beneath_a_file_is_one_plain_line(course_text):
    with pytest.raises(CourseError, match="text.txt is a file"):
        helpers.export(course_text / "my-gpt")


def test_gpt_py_repeats_the_shipped_run(export, gpt_py, diary, capsys, monkeypatch):
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    trained_run(TEXT)
    gpt_py(folder := export("--include-text"), "train", "input.txt")
    shipped, again = (torch.load(folder / "models" / f"{number}.pt") for number in (1, 2))
    assert again["config"] == shipped["config"]
    torch.testing.assert_close(again["weights"], shipped["weights"])
    assert "is not the text" not in capsys.readouterr().out

    gpt_py(folder, "train", str(diary), "--steps", "1")
    assert "is not the text" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sample --top-k 0", "--top-k: must be"),
        ("sample --temperature -1", "--temperature: must be"),
        ("sample --model README.md", "README.md is not a model"),
        ("sample --model nowhere.pt", "No such file"),
        ("train README.md --n-head 3", "multiple of --n-head"),
        ("train README.md --device toaster", "toaster"),
    ],
)
def test_gpt_py_explains_a_bad_option(export, gpt_py, capsys, words, cause):
    save_part("keep_top_k", reference_part("keep_top_k").replace("top_k < 1", "False"))
    train_a_model()
    with pytest.raises(SystemExit) as stopped:
        gpt_py(export(), *words.split())
    assert cause in str(stopped.value) + capsys.readouterr().err


def test_the_page_is_included(export):
    train_a_model()
    folder = export()
    assert 'id="output"' in (folder / "index.html").read_text("utf-8")
    assert "](index.html)" in readme_of(folder) and (folder / ".nojekyll").exists()


def test_a_model_that_can_have_no_page_is_still_exported(export, capsys):
    save_part("FeedForward", FEED_FORWARD.replace("net(x)", "net(x) * (1 + (x.shape[1] == 1))"))
    train_a_model()
    folder = export()
    assert "There is no index.html. This model can't" in capsys.readouterr().out
    assert (folder / "models" / "1.pt").exists() and not (folder / "index.html").exists()
    assert "index.html" not in readme_of(folder)


def test_what_an_answer_imports_is_required(export):
    save_part("build_vocab", "import chardet\ndef build_vocab(text):\n    return chardet\n")
    assert "chardet" in (export() / "requirements.txt").read_text().split()


def test_nothing_is_overwritten(export, capsys):
    (mine_now := export() / "gpt.py").write_text("edited")
    assert main(["export", str(mine_now.parent)]) == main(["export", str(mine_now)]) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert mine_now.read_text() == "edited"

import pytest


@pytest.fixture(autouse=True)
def away_from_the_learners_work(tmp_path, monkeypatch):
    monkeypatch.setenv("GPTCOURSE_WORK", str(tmp_path / "work"))
    for name in ("GPTCOURSE_TEXT", "GPTCOURSE_STRICT", "GPTCOURSE_QUICK", "NBGRADER_EXECUTION"):
        monkeypatch.delenv(name, raising=False)

import pytest

from gptcourse.text import default


@pytest.fixture(autouse=True)
def course(tmp_path, monkeypatch):
    """An empty course folder, from which the real download address can't be asked."""
    folder = tmp_path / "course"
    monkeypatch.setattr(default, "course_folder", lambda: folder)
    monkeypatch.setattr(default, "URL", "no-address")
    return folder

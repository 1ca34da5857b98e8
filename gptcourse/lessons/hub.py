"""GPT-2's published files, for the follow-up notebooks."""

from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.settings import strict

GPT2 = "openai-community/gpt2"


def gpt2_file(name: str) -> Path | None:
    """The file, downloaded once and then kept in Hugging Face's cache.

    If it can't be had, says what is needed and returns None. In strict mode that is an error.
    """
    try:
        from huggingface_hub import hf_hub_download  # the seven stages install without it

        return Path(hf_hub_download(GPT2, name))
    except ImportError:
        need = 'the optional packages. In the course folder, run: pip install -e ".[extras]"'
    except OSError as error:
        need = f"a connection to huggingface.co, once. The download failed: {type(error).__name__}."
    message = f"This part uses GPT-2's {name}, and for that it needs {need}"
    if strict():
        raise CourseError(message)
    print(message)
    return None

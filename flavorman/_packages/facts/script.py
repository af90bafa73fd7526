"""Runs a self-contained module as a script, in a Python that need not have flavorman."""

import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from flavorman._ground.base import words

# With -c the working folder comes first on sys.path, so a user's own json.py would be imported.
_WITHOUT_WORKING_FOLDER = "import sys; sys.path[:] = [entry for entry in sys.path if entry]\n"


class NoAnswer(Exception):
    """The script gave no answer. The text is a clause whose subject is the Python, such as "ended with no answer"."""


def source_of(module: ModuleType) -> str:
    with open(module.__file__ or "", encoding="utf-8") as file:
        return file.read()


def command_for_script(module: ModuleType, executable: str) -> list[str]:
    return [executable, "-B", "-c", _WITHOUT_WORKING_FOLDER + source_of(module)]


def answer_of(
    module: ModuleType,
    executable: str,
    seconds: float,
    arguments: Sequence[str] = (),
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
) -> Any:
    """Runs a module as a script, and returns the JSON that it prints after `flavorman:`. Raises NoAnswer."""
    command = [*command_for_script(module, executable), *arguments]
    try:
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=seconds, env=variables)
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"did not answer within {seconds:g} s") from None
    except OSError as error:
        raise NoAnswer(f"cannot be started ({words.cause(error)})") from None
    if answer := re.search(rb"(?m)^flavorman:(\{.*\})\s*$", result.stdout):
        return json.loads(answer[1])
    last_line = words.shortened(result.stderr.decode(errors="replace").strip().rpartition("\n")[2], 300)
    ending = f"was killed by signal {-result.returncode}" if result.returncode < 0 else "ended with no answer"
    raise NoAnswer(f"{ending} ({last_line})" if last_line else ending)

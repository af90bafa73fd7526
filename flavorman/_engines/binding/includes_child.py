"""Finds, in a child process, the files that some headers include on any platform that flavorman runs on."""

import os
from collections.abc import Callable


def main(headers: list[str], send: Callable[[list[str]], None]) -> None:
    os.chdir(os.path.abspath(os.sep))  # the preprocessor fails in a working folder that has been deleted
    from flavorman._engines.binding import target
    from flavorman._engines.binding.preprocessor import Preprocessor

    preprocessors = [Preprocessor(headers, macros=macros) for macros in target.macros_of_each_platform()]
    send(sorted({path for preprocessor in preprocessors for path in preprocessor.looked_at if os.path.isfile(path)}))

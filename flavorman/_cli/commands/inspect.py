import os
from argparse import Namespace

from flavorman._cli import screen
from flavorman._publish.inspect import inspect_file


def run(arguments: Namespace) -> int:
    found = inspect_file(os.path.expanduser(arguments.file), tuple(arguments.ignore)).survey
    if arguments.json:
        screen.emit(found._asdict())
        return 0
    screen.heading(os.path.basename(arguments.file))
    minimums = {"glibc": found.glibc, "GLIBCXX": found.glibcxx, "macOS": found.os_version}
    system = [
        f"{found.os} {found.arch}",
        *(f"{name} {version} or newer" for name, version in minimums.items() if version),
    ]
    rows = [("Runs on", ", ".join(system)), ("Needs", ", ".join(found.needs) or "nothing more")]
    if found.cuda or found.sass or found.ptx:
        rows += [("CUDA", found.cuda or "cannot be told")]
        rows += [("SASS", " ".join(found.sass) or "none"), ("PTX", " ".join(found.ptx) or "none")]
    else:
        rows += [("CUDA", "none: it has no GPU code")]
    screen.fields(rows, indent=2)
    return 0

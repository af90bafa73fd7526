"""Gets packages from a conda channel.

It uses the user's own conda client, so that their mirrors apply, or py-rattler if they have none.
"""

import importlib.util
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from flavorman._ground.base import settings
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.model.conda import parse_file_name, subdir_of
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.faults import Cancelled, Unavailable
from flavorman._ground.store.transfer import Transfer
from flavorman._ground.store.transports import conda_child
from flavorman._ground.store.transports.conda_child import CondaResult, CondaTask, Record
from flavorman._ground.store.transports.conda_folders import copies_of

NO_CLIENT = (
    "no program that can download conda packages is installed. Run `pip install 'flavorman[conda]'`, or put "
    "micromamba, mamba or conda on PATH"
)

_one_at_a_time = threading.Lock()  # each run of a client may load a channel's whole index


def is_available() -> bool:
    return bool(_client() or importlib.util.find_spec("rattler"))


def held_copies(file: str) -> list[str]:
    """Lists the copies of a package's archive that the user's own client has already downloaded."""
    return list(copies_of(file, _package_folders(_client())))


@cache
def _package_folders(client: str | None) -> list[str]:
    folders = [folder for folder in (settings.text("CONDA_PKGS_DIRS") or "").split(",") if folder]
    if client:
        with suppress(Unavailable):  # a download through the same client will report what is wrong
            folders += _ask(CondaTask("list folders", client, "", "", "", "", ""), lambda size: None).folders
    return list(dict.fromkeys(folders))


def download_package(artifact: Artifact, folder: str, transfer: Transfer) -> str:
    """Downloads an artifact's package, and returns its path, which is under `folder`."""
    subdir = subdir_of(artifact.requirements.platform)

    def on_progress(size: int) -> None:
        if transfer.cancel.is_set():
            raise Cancelled
        transfer.on_progress(min(size, artifact.size))

    return download(artifact.channel or "", subdir, artifact.file, folder, on_progress)


def download(
    channel: str, subdir: str, file: str, folder: str, on_progress: Callable[[int], None] = lambda size: None
) -> str:
    task = CondaTask("download", _client(), channel, subdir, parse_file_name(file).spec, file, folder)
    return _ask(task, on_progress).path


def search(channel: str, subdir: str, name: str, folder: str) -> list[Record]:
    return _ask(CondaTask("search", _client(), channel, subdir, name, "", folder), lambda size: None).records


def solve(channel: str, subdir: str, file: str, folder: str) -> list[Record]:
    """Lists all the packages that would be installed with this one."""
    task = CondaTask("solve", _client(), channel, subdir, parse_file_name(file).spec, file, folder)
    return _ask(task, lambda size: None).records


def _client() -> str | None:
    named = [settings.text("MAMBA_EXE"), "micromamba", "mamba", settings.text("CONDA_EXE"), "conda"]
    return next(filter(None, (shutil.which(name) for name in named if name)), None)


def _ask(task: CondaTask, on_progress: Callable[[int], None]) -> CondaResult:
    if not is_available():
        raise Unavailable(NO_CLIENT)
    is_heavy = task.client and os.path.basename(task.client).startswith("conda")
    with _one_at_a_time if is_heavy else threading.Lock():
        silence, last = Deadline(settings.stall_timeout()), None
        with Child(conda_child.main, task) as child:
            for message in child.messages(silence):
                if isinstance(message, CondaResult):
                    if message.failure:
                        raise Unavailable(message.failure)
                    return message
                on_progress(message.largest)
                if message != last:
                    silence.restart()
                last = message
            if child.timed_out:
                raise Unavailable(
                    f"it made no progress for {silence.seconds:g} s; if it is only slow, raise FLAVORMAN_STALL_TIMEOUT"
                )
            raise Unavailable(f"the client {child.ending()}.{child.quoted_output()}".rstrip("."))

"""Sets detection's children going before the rest of flavorman is imported. A driver's answer can take seconds."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flavorman._accelerators.cuda import places
from flavorman._accelerators.cuda.probe import question_to
from flavorman._base import questions, recorded, settings
from flavorman._base.children.spawn import Spare
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.shipped import SHIPPED
from flavorman._system import system

_CUDA_KEY = re.compile(rb"^cuda *=", re.MULTILINE)
_MOST_READ = 1 << 20


@contextmanager
def detecting_ahead(asks_cuda: bool) -> Iterator[None]:
    """A detection inside this finds them at work. On Linux, the first question needs no look at the machine."""
    if asks_cuda and system.NAME == "linux":
        recorded.watch(places.WATCHES["linux"])
        question = question_to(places.LINUX_DRIVER, [places.LINUX_NVML])
        if question not in questions.handed_over:
            with suppress(FlavormanError):  # the detection will meet it too, and tell it
                questions.ahead[question] = questions.Asking(question)
    try:
        with Spare("flavorman._host.locate_child"):
            yield
    finally:
        while questions.ahead:
            questions.ahead.popitem()[1].end()


def seems_to_have_cuda_builds(name: str, *more_manifests: object) -> bool:
    """Glances at the engine's manifests: the driver is not woken for one that has no use for it."""
    with recorded.recording(None):
        paths = [os.path.join(folder, f"{name}.toml") for folder in (SHIPPED, *settings.manifest_folders())]
        paths += [path for path in more_manifests if isinstance(path, str)]
        return any(_CUDA_KEY.search(recorded.read_bytes(path, _MOST_READ)) for path in paths)

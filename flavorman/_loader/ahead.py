"""Sets detection's children going before the rest of flavorman is imported. A driver's answer can take seconds."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flavorman._accelerators.cuda import places
from flavorman._accelerators.cuda.probe import question_to
from flavorman._accelerators.vulkan import question as vulkan
from flavorman._base import questions, recorded, settings
from flavorman._base.children.spawn import Spare
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.shipped import SHIPPED
from flavorman._system import system

if TYPE_CHECKING:
    from flavorman._stamps import Question

_MOST_READ = 1 << 20


def _to_cuda(python_prefix: str) -> "Question":
    recorded.watch(places.WATCHES["linux"])
    return question_to(places.LINUX_DRIVER, [places.LINUX_NVML])


def _to_vulkan(python_prefix: str) -> "Question | None":
    recorded.watch(vulkan.watches("linux"))
    return vulkan.on_linux(python_prefix)


# On Linux, the first question to each slow driver is known with next to no look at the machine.
FIRST_QUESTIONS: "dict[str, Callable[[str], Question | None]]" = {"cuda": _to_cuda, "vulkan": _to_vulkan}


@contextmanager
def detecting_ahead(accelerators: Collection[str], python_prefix: str) -> Iterator[None]:
    """A detection inside this finds its children at work."""
    try:
        for name in accelerators if system.NAME == "linux" else ():
            with suppress(FlavormanError, OSError):  # the detection will meet it too, and tell it
                question = FIRST_QUESTIONS[name](python_prefix)
                if question and question not in questions.handed_over:
                    questions.ahead[question] = questions.Asking(question)
        with Spare("flavorman._host.locate_child"):
            yield
    finally:
        while questions.ahead:
            questions.ahead.popitem()[1].end()


def accelerators_at_a_glance(engine: str, *more_manifests: object) -> list[str]:
    """Lists those that the engine's manifests seem to have builds for. No other driver is woken."""
    text = b""
    with recorded.recording(None), suppress(OSError):
        paths = [os.path.join(folder, f"{engine}.toml") for folder in (SHIPPED, *settings.manifest_folders())]
        paths += [path for path in more_manifests if isinstance(path, str)]
        text = b"".join(recorded.read_bytes(path, _MOST_READ) for path in dict.fromkeys(paths))
    return [name for name in FIRST_QUESTIONS if f"\n{name} =".encode() in text]

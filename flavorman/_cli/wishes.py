"""Reads ENGINE and the flags that go with it."""

import re
from argparse import Namespace

from flavorman._base.documents import read_text
from flavorman._catalogue.read import parse_manifest
from flavorman._loader.recipe import Wishes


def wishes_of(arguments: Namespace, engine: str) -> tuple[str, Wishes]:
    name, specifier = re.fullmatch(r"(?s)([^<>=!~]*)(.*)", engine).groups()  # type: ignore[union-attr]
    specifier = re.sub(r"^=(?!=)", "==", specifier)  # as conda writes it
    return name.strip().lower(), (specifier or None, arguments.flavor, arguments.require_gpu, arguments.manifest)


def wishes_of_each(arguments: Namespace) -> list[tuple[str, Wishes]]:
    """Among several engines, --manifest belongs to the one that it names."""
    wishes = [wishes_of(arguments, engine) for engine in arguments.engines]
    if arguments.manifest and len(wishes) > 1:
        named = parse_manifest(read_text(arguments.manifest, "bad-manifest"), arguments.manifest).name
        if any(name == named for name, _ in wishes):
            return [(name, flags if name == named else (*flags[:3], None)) for name, flags in wishes]
    return wishes

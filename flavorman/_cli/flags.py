"""Reads the ENGINE argument and the options that go with it."""

import re
from argparse import Namespace
from typing import TYPE_CHECKING

from flavorman._engines.model.options import Options, options_of

if TYPE_CHECKING:
    from flavorman._ground.model.host import Host


def name_and_specifier(engine: str) -> tuple[str, str]:
    name, specifier = re.fullmatch(r"(?s)([^<>=!~]*)(.*)", engine).groups()  # type: ignore[union-attr]
    return name.strip().lower(), re.sub(r"^=(?!=)", "==", specifier)  # as conda writes it


def engine_and_flags(arguments: Namespace, engine: str) -> tuple[str, Options]:
    name, specifier = name_and_specifier(engine)
    return name, options_of(specifier, arguments.flavor, arguments.require_gpu, arguments.manifest, arguments.lock)


def engines_and_flags(arguments: Namespace) -> list[tuple[str, Options]]:
    """Returns each engine with its options. With several engines, --manifest applies to the one that it describes."""
    engines = [engine_and_flags(arguments, engine) for engine in arguments.engines]
    if arguments.manifest and len(engines) > 1:
        from flavorman._engines.loader.known_engines import manifest_at

        named = manifest_at(arguments.manifest).name
        if any(name == named for name, _ in engines):
            return [(name, flags if name == named else flags._replace(manifest=None)) for name, flags in engines]
    return engines


def hosts_of(arguments: Namespace) -> "dict[str, Host]":
    """Returns the machines that --host names, by the names that the user gave. The default is this machine."""
    from flavorman._ground.host.detect import detect_machine
    from flavorman._ground.host.process import this_process
    from flavorman._ground.host.profile import host_from

    if arguments.host:
        return {given: host_from(given) for given in arguments.host}
    return {"this machine": detect_machine(this_process()).host}

"""Compiles each library once in a test process. Most tests ask for the same few, and compiling them took minutes."""

from pathlib import Path

from flavorman.testing._driver import compile_library
from support.machine import ROOT

_compiled = {}


def compile_once(output, sources, flags=(), macros=None, compiler=None):
    """Does what `compile_library` does, but reuses the bytes of an earlier build that had the same inputs."""
    output, texts = Path(output), tuple(Path(source).read_bytes() for source in sources)
    includes_a_header = any(
        b'#include "' in text and ROOT not in Path(source).parents for source, text in zip(sources, texts, strict=True)
    )
    if compiler or includes_a_header or any("/" in str(flag) for flag in flags):  # It depends on other files too.
        return compile_library(output, sources, flags, macros, compiler)
    key = output.name, texts, repr(flags), repr(macros)
    if key not in _compiled:
        _compiled[key] = compile_library(output, sources, flags, macros).read_bytes()
        return output
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)  # as the linker does
    output.write_bytes(_compiled[key])
    output.chmod(0o755)
    return output

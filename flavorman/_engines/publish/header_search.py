"""Finds, among an archive's headers, the C ones that declare some functions. It only skims them."""

import posixpath
import re
from typing import NamedTuple

from flavorman._engines.binding.header_text import header_text

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
_IF_CPP = re.compile(r"\s*#\s*(ifdef\s+|if\s+(defined[\s(]*)?)__cplusplus")
_CPP = re.compile(r"\bnamespace\b[\w :]*\{|\btemplate\s*<|\bclass\s+\w[\w ]*[:{]")
_FUNCTION_NAME = re.compile(r"\b([A-Za-z_]\w*)\s*\)?\s*\(")
_INCLUDE = re.compile(r"^\s*#\s*include\s*[<\"]([^>\"]+)", re.MULTILINE)


class _Header(NamedTuple):
    functions: set[str]
    includes: list[str]  # as they are written


def fewest_declaring(functions: set[str], paths: dict[str, str]) -> list[str]:
    """`paths` has each header's file by its name in the archive. One that includes others declares all that they do."""
    texts = {inner: _as_c_sees_it(header_text(path)) for inner, path in paths.items()} if functions else {}
    headers = {
        inner: _Header(functions.intersection(_FUNCTION_NAME.findall(text)), _INCLUDE.findall(text))
        for inner, text in texts.items()
        if not _CPP.search(text)
    }
    by_file_name: dict[str, list[str]] = {}
    for inner in headers:
        by_file_name.setdefault(posixpath.basename(inner), []).append(inner)
    declared = {inner: _with_its_includes(inner, headers, by_file_name) for inner in headers}
    chosen = []
    while any(declared.values()):
        best = min(declared, key=lambda inner: (-len(declared[inner]), inner.count("/"), len(inner), inner))
        chosen.append(best)
        declared = {inner: names - declared[best] for inner, names in declared.items()}
    return sorted(chosen)


def _with_its_includes(start: str, headers: dict[str, _Header], by_file_name: dict[str, list[str]]) -> set[str]:
    reached = [start]
    for inner in reached:  # which grows
        for name in headers[inner].includes:
            ending = "/" + posixpath.normpath(name).replace("../", "")
            alike = by_file_name.get(posixpath.basename(name), [])
            reached += [other for other in alike if f"/{other}".endswith(ending) and other not in reached]
    return {function for inner in reached for function in headers[inner].functions}


def _as_c_sees_it(text: str) -> str:
    """Drops its comments, and what only a C++ compiler reads."""
    kept, depth = [], 0  # within a part for C++
    for line in _COMMENT.sub("", text).splitlines():
        directive = _CONDITIONAL.match(line)
        kind = directive[1] if directive else None
        if not depth:
            depth = 1 if _IF_CPP.match(line) else 0
            kept.append(line)
        elif kind == "if":
            depth += 1
        elif kind == "endif" or (kind == "el" and depth == 1):
            depth -= 1
    return "\n".join(kept)

"""Finds the C headers in an archive that declare some functions. The headers are only skimmed, not parsed."""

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
    includes: list[str]  # the names as they are written after #include


def fewest_declaring(functions: set[str], paths: dict[str, str]) -> list[str]:
    """Returns a small set of headers that together declare as many of these functions as possible.

    `paths` maps each header's name in the archive to its file. A header counts as declaring everything that the headers
    which it includes declare.
    """
    texts = {member: _as_c_sees_it(header_text(path)) for member, path in paths.items()} if functions else {}
    headers = {
        member: _Header(functions.intersection(_FUNCTION_NAME.findall(text)), _INCLUDE.findall(text))
        for member, text in texts.items()
        if not _CPP.search(text)
    }
    by_file_name: dict[str, list[str]] = {}
    for member in headers:
        by_file_name.setdefault(posixpath.basename(member), []).append(member)
    declared = {member: _with_its_includes(member, headers, by_file_name) for member in headers}
    chosen = []
    while any(declared.values()):
        # Take the header with the most functions. Among equals, take the shallowest and shortest path.
        most = max(map(len, declared.values()))
        fullest = [member for member, names in declared.items() if len(names) == most]
        best = min(fullest, key=lambda member: (member.count("/"), len(member), member))
        chosen.append(best)
        declared = {member: names - declared[best] for member, names in declared.items()}
    return sorted(chosen)


def _with_its_includes(start: str, headers: dict[str, _Header], by_file_name: dict[str, list[str]]) -> set[str]:
    """Returns the functions that a header declares, directly or through the headers that it includes."""
    reached = [start]
    for member in reached:  # the list grows during the loop
        for name in headers[member].includes:
            ending = "/" + posixpath.normpath(name).replace("../", "")
            alike = by_file_name.get(posixpath.basename(name), [])
            reached += [other for other in alike if f"/{other}".endswith(ending) and other not in reached]
    return {function for member in reached for function in headers[member].functions}


def _as_c_sees_it(text: str) -> str:
    """Returns a header's text without its comments, and without the parts that only a C++ compiler reads."""
    kept, depth = [], 0  # `depth` counts the nested #ifs inside a part for C++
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

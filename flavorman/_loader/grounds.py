"""What a start's outcome rests on, and whether it may be remembered at all."""

import os

from flavorman._loader.candidate import Candidate
from flavorman._loader.custom_search import library_stems
from flavorman._loader.receipt_writer import witness
from flavorman._loader.recipe import Grounds, Recipe
from flavorman._store.archives.selection import is_header
from flavorman._store.cache import layout

_LASTING_PROBLEMS = ("no-device", "gpus-hidden")  # these hold until something that a receipt watches changes
_MOST_FILES_WATCHED = 256  # beyond that, an entry's headers are left to the next cold start


def grounds_for(candidate: Candidate, recipe: Recipe, looked_at: list[str], loaded_copies: list[str]) -> Grounds | None:
    """None where a fault that may pass had a part in the outcome."""
    situation = candidate.situation
    problems = [problem.code for problem in situation.host.problems if problem.code not in _LASTING_PROBLEMS]
    if "driver-error" in problems or (problems and not situation.host.gpus):
        return None
    if any(code == "library-skipped" for code, _ in recipe["warnings"]):
        return None
    assert candidate.plan
    paths = [*looked_at, recipe["path"], *candidate.plan.preload.files]
    for entry in candidate.entries.values():
        paths += [os.path.join(entry.folder, name) for name in (layout.INDEX, layout.DAMAGED)]
        inner = [*entry.files, *entry.links]
        paths += [entry.path(path) for path in inner if len(inner) <= _MOST_FILES_WATCHED or not is_header(path)]
    return Grounds(
        witnesses=situation.witnesses + [witness(path) for path in dict.fromkeys(paths)],
        variables=candidate.watched,
        library_stems=library_stems(situation.offer.manifest),
        loaded_copies=loaded_copies,
    )

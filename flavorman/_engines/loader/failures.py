"""Explains why builds that were compatible with the machine could not be loaded."""

from typing import NamedTuple

from flavorman._engines.loader.context import LoadContext
from flavorman._engines.resolver.out_of_reach import how_to_fetch
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.manifest import Build
from flavorman._ground.store.fetcher import Fetcher

_MOST_IN_FULL = 3


class BuildFailure(NamedTuple):
    build: Build
    error: FlavormanError


def describe_failures(failures: list[BuildFailure], context: LoadContext, fetcher: Fetcher | None) -> str:
    """Returns one message for all of these failures.

    Each failed trial is described in full. Of each other kind of failure only the first is described, since one dead
    server makes every download fail.
    """
    first_of_kind: dict[str, BuildFailure] = {}
    for failure in failures:
        first_of_kind.setdefault(failure.error.code, failure)
    worth_reporting = [each for each in failures if each.error.code == "load-failed" or each in first_of_kind.values()]
    in_full = worth_reporting[:_MOST_IN_FULL]
    sentences = [f"{failure.build}: {failure.error}" for failure in in_full]
    if others := [failure.build for failure in failures if failure not in in_full]:
        sentences.append(f"{words.join(others[:6])} failed too.")
    if fetcher and fetcher.barred_by and "unavailable" in first_of_kind:
        sentences.append(how_to_fetch(first_of_kind["unavailable"].build, context.ranked_builds, fetcher.cache.own))
    return " ".join(sentences)

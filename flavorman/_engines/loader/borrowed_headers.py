"""Gets headers for a custom build that has none, from the published build of the same version."""

import os
from typing import NamedTuple

from packaging.version import Version

from flavorman._engines.loader.context import LoadContext
from flavorman._engines.resolver.out_of_reach import how_to_fetch
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.manifest import Build, CApi
from flavorman._ground.store.cache.entry import Entry, id_of
from flavorman._ground.store.fetcher import Fetcher


class BorrowedHeaders(NamedTuple):
    """The published build whose headers a custom build uses, or the reason why there is none."""

    build: Build | None = None
    entry: Entry | None = None
    why_not: str = ""  # the explanation, if there is no entry

    def paths_of(self, api: CApi) -> list[str]:
        if not self.build or not self.entry:
            return []
        return list(filter(os.path.isfile, map(self.entry.path, self.build.spellings_of(api.headers))))


class _Cost(NamedTuple):
    """The drawbacks of borrowing from one build. They are compared field by field, and the lesser wins."""

    is_not_the_exact_version: bool
    is_not_cached: bool
    is_unavailable: bool
    size: int


def borrow_headers(version: Version | None, context: LoadContext, fetcher: Fetcher) -> BorrowedHeaders:
    """Fetches the published build of this version, for its headers.

    Another version's headers are never used, since a struct that has changed would corrupt memory.
    """
    if not version:
        return BorrowedHeaders(
            why_not=(
                "No published build's headers can be used, as its version is unknown; see `api.version` in a manifest."
            )
        )
    published = _cheapest_build_with_headers(version, context, fetcher)
    if not published:
        return BorrowedHeaders(
            why_not=f"Version {version} is not published for this platform, so no other build's headers can be used."
        )
    availability = context.availability
    if availability and (limit := availability.download_limit) and not availability.has(published):
        availability.watch_if_missing(published)
        advice = how_to_fetch(published, context.ranked_builds, limit.cache, limit.mirror)
        return BorrowedHeaders(why_not=f"{published.file} has it, but {limit.why_not}. {advice}")
    try:
        return BorrowedHeaders(
            published, fetcher.into_cache(context.name, f"the headers of {context.name}", [published])[published]
        )
    except FlavormanError as error:
        recorded.forbid_receipt()  # the next start may have better luck
        return BorrowedHeaders(why_not=f"The header of the published {published} could not be fetched. {error}")


def _cheapest_build_with_headers(version: Version, context: LoadContext, fetcher: Fetcher) -> Build | None:
    """Returns the published build of this version whose headers are cheapest to get."""

    def cost(build: Build) -> _Cost:
        is_available = not context.availability or context.availability.has(build)
        return _Cost(
            is_not_the_exact_version=build.version != version,
            is_not_cached=not fetcher.cache.find(id_of(build)),
            is_unavailable=not is_available,
            size=build.size,
        )

    same_version = [
        build
        for build in context.known_engine.manifest.builds
        if version in (build.version, Version(build.version.base_version))  # an engine calls 2.0.0b1 just 2.0.0
        if build.api.headers and is_for_this_platform(build.requirements, context.host)
    ]
    return min(same_version, key=cost, default=None)

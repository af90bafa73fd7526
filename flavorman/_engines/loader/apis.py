"""Chooses and binds the C API for a candidate library."""

from dataclasses import replace

from flavorman._engines.binding.bindings import Bindings, CSource, about_unbound, bindings_for, c_source_of
from flavorman._engines.binding.tables import functions_in, symbols_in, without
from flavorman._engines.catalogue.find import headers_beside
from flavorman._engines.loader.borrowed_headers import BorrowedHeaders
from flavorman._engines.loader.candidate import Candidate, Entries, Headers
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.source_trees import place_for
from flavorman._engines.model.plan import Binding
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.manifest import CApi
from flavorman._ground.store.cache.cache import Cache

_NOTHING_BORROWED = BorrowedHeaders()


class Apis:
    """The C APIs that may suit one candidate. Each is bound when it is first needed."""

    def __init__(
        self,
        candidate: Candidate,
        entries: Entries,
        context: LoadContext,
        cache: Cache,
        borrowed_headers: BorrowedHeaders = _NOTHING_BORROWED,
    ) -> None:
        self._candidate, self._entries, self._known_engine, self._cache = (
            candidate,
            entries,
            context.known_engine,
            cache,
        )
        self.borrowed_headers = borrowed_headers
        self._bound: dict[CApi, tuple[CSource, Bindings]] = {}

    def need_borrowed_headers(self) -> bool:
        """Returns whether this is a custom build with none of the headers that its manifest names."""
        if self._candidate.build or self._known_engine.registration.is_for_programs:
            return False
        with_headers = [api for api in self._candidate.apis if api.headers]
        return bool(with_headers) and not any(self._headers(api).paths for api in with_headers)

    def for_the_trial(self) -> CApi:
        """Returns the API that the hooks were written against, which may declare more than this manifest's."""
        own = self.borrowed_headers.build.api if self.borrowed_headers.build else self._candidate.apis[0]
        if self._known_engine.manifest.path == self._known_engine.hooks_manifest.path:
            return own
        return replace(self._known_engine.hooks_manifest.api, check=own.check, version=own.version)

    def for_version(self, version: str) -> CApi:
        """Returns the API to bind once the library's version is known."""
        published = self.borrowed_headers.build
        return published.api.as_of(published.version) if published else self._candidate.api_for(version)

    def all_symbols(self) -> list[str]:
        """Lists the symbols of every API that may suit the library.

        Which API does suit it depends on its version, which only the trial reveals.
        """
        apis = [self.for_the_trial(), *self._candidate.apis]
        all_bound = [self.bindings(api).bound for api in apis]
        return sorted({symbol for bound in all_bound for symbol in [*symbols_in(bound.tables), *bound.unbound]})

    def warnings(self, api: CApi, absent: set[str]) -> list[FallbackWarning]:
        """Returns a `not-bound` warning if part of the API is not bound. `absent` has the symbols not exported."""
        if self._known_engine.registration.is_for_programs:
            return []
        lacks = self._what_is_not_bound(api, absent)
        return [FallbackWarning("not-bound", f"{words.capitalised(self._candidate.label)} {lacks}")] if lacks else []

    def bindings(self, api: CApi) -> Bindings:
        """Returns the compiled tables of an API, with the cache entry that holds them."""
        _, bindings = self._bind(api)
        return bindings

    def binding(self, api: CApi, absent: set[str] | None = None) -> Binding:
        """Returns the plan's binding for an API, without the symbols that are `absent` from the library.

        Raises `load-failed` if a required function is absent.
        """
        source, bindings = self._bind(api)
        lacking = (absent or set()).intersection(functions_in(bindings.bound.tables))
        if required := api.required_among(lacking, has_headers=bool(source.headers)):
            raise FlavormanError("load-failed", f"It lacks {words.join(required[:8])}, which its manifest declares.")
        return Binding(
            tables=without(bindings.bound.tables, absent or set()),
            signatures=bindings.bound.signatures,
            c_source=tuple(source),
            last_error=api.last_error,
            hooks=self._known_engine.registration.hooks,
        )

    def _what_is_not_bound(self, api: CApi, absent: set[str]) -> str | None:
        """Describes what is not bound. The first sentence lacks its subject, which the caller supplies."""
        source, (bound, _) = self._bind(api)
        if api.headers and not source.headers:
            return self._about_missing_headers(api)
        if lacks := about_unbound(bound, bound.unbound.keys() - absent):
            return f"is only partly usable. {lacks} To use such a function, declare it with `declarations=`."
        if source.headers and not set(functions_in(bound.tables)) - absent:
            return (
                f"has no functions that can be called: it exports none that {words.join(source.headers, 'or')} "
                "declares."
            )
        return None

    def _about_missing_headers(self, api: CApi) -> str | None:
        headers, is_published = words.join(api.headers, "or"), self._candidate.build or self.borrowed_headers.entry
        if is_published and api.declarations:  # the declarations are then all that the publisher provides
            return None
        if self._candidate.build:
            where = f"neither it nor a folder beside {self._known_engine.manifest.path} has {headers}"
            return f"has no functions that can be called: {where}. List them in `declarations`."
        loss = "only the few functions that its manifest declares are" if api.declarations else "no functions are"
        if self._candidate.own_entry(self._entries):
            cure = f"Unpack the archive, and add {api.headers[0]} with the headers that it includes."
        else:
            place = place_for(api.headers[0], self._candidate.library(self._entries))
            cure = f"Save it as {place}, with the headers that it includes."
        return f"lacks the header {api.headers[0]}, so {loss} bound. {cure} {self.borrowed_headers.why_not}".rstrip()

    def _headers(self, api: CApi) -> Headers:
        """Finds the API's headers: the candidate's own, else those beside the manifest, else the borrowed ones."""
        own = self._candidate.headers(api, self._entries)
        if own.paths:
            return own
        if beside := headers_beside(api):
            return Headers(beside)
        published = self.borrowed_headers.build
        return Headers(self.borrowed_headers.paths_of(api), published.sha256) if published else own

    def _bind(self, api: CApi) -> tuple[CSource, Bindings]:
        if api not in self._bound:
            headers = self._headers(api)
            source = c_source_of(api, headers.paths, headers.identity)._replace(include_folders=headers.include_folders)
            try:
                self._bound[api] = source, bindings_for(self._known_engine.manifest.name, source, self._cache)
            except (ValueError, OSError) as error:
                key = "headers" if source.headers else "declarations"
                message = f"{self._known_engine.manifest.path}: api.{key}: this C cannot be bound: {error}"
                raise FlavormanError("bad-manifest", message) from None
        return self._bound[api]

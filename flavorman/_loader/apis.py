"""The C API that a candidate is bound with."""

from dataclasses import replace

from flavorman._base import words
from flavorman._base.errors import FallbackWarning, FlavormanError
from flavorman._binding.bindings import Bindings, CSource, about_unbound, bindings_for, c_source_of
from flavorman._binding.tables import functions_in, symbols_in, without
from flavorman._catalogue.find import headers_beside
from flavorman._loader.candidate import Candidate, Entries
from flavorman._loader.situation import Situation
from flavorman._model.manifest import Api
from flavorman._model.plan import Binding
from flavorman._store.cache.cache import Cache


class Apis:
    def __init__(self, candidate: Candidate, entries: Entries, situation: Situation, cache: Cache) -> None:
        self._candidate, self._entries, self._offer, self._cache = candidate, entries, situation.offer, cache
        self._bound: dict[Api, tuple[CSource, Bindings]] = {}

    def for_the_trial(self) -> Api:
        """Returns the API that the hooks were written against, which may declare more than this manifest's."""
        own = self._candidate.apis[0]
        if self._offer.manifest.path == self._offer.hooks_manifest.path:
            return own
        return replace(self._offer.hooks_manifest.api, check=own.check, version=own.version)

    def all_symbols(self) -> list[str]:
        """Lists those of every API that may suit it. Which one does depends on its version, which the trial tells."""
        apis = [self.for_the_trial(), *self._candidate.apis]
        all_bound = [self.bindings(api).bound for api in apis]
        return sorted({symbol for bound in all_bound for symbol in [*symbols_in(bound.tables), *bound.unbound]})

    def warnings(self, api: Api, absent: set[str]) -> list[FallbackWarning]:
        bound = self.bindings(api).bound
        lacks = about_unbound(bound, bound.unbound.keys() - absent)
        label = words.capitalised(self._candidate.label)
        message = f"{label} is bound in part. {lacks} To use such a function, declare it with `declarations=`."
        if self._offer.registration.plugin_loader and api.headers and not self._bind(api)[0].headers:
            # Such an engine's structures change with each build, so the declarations hold little.
            where = f"{api.headers[0]}, with the headers that it includes, from the same release"
            message = (
                f"{label} has no headers, so few functions are bound. Its programs work as they are; for its C API"
            )
            return [FallbackWarning("not-bound", f"{message}, unpack it and put {where} in its folder.")]
        if self._candidate.build and api.headers and not api.declarations and not self._bind(api)[0].headers:
            where = f"neither it nor a folder beside {self._offer.manifest.path} has {words.join(api.headers, 'or')}"
            return [
                FallbackWarning("not-bound", f"{label} has no functions bound: {where}. List them in `declarations`.")
            ]
        return [FallbackWarning("not-bound", message)] if lacks else []

    def bindings(self, api: Api) -> Bindings:
        return self._bind(api)[1]

    def binding(self, api: Api, absent: set[str] | None = None) -> Binding:
        """Leaves out what is absent. Headers promise more than libraries export; declarations must not."""
        source, bindings = self._bind(api)
        lacking = (absent or set()).intersection(functions_in(bindings.bound.tables))
        may_lack_some = source.headers or api.required
        required = lacking.intersection([api.last_error, *api.required]) if may_lack_some else lacking
        if required:
            raise FlavormanError(
                "load-failed", f"It lacks {words.join(sorted(required)[:8])}, which its manifest declares."
            )
        return Binding(
            tables=without(bindings.bound.tables, absent or set()),
            signatures=bindings.bound.signatures,
            c_source=tuple(source),
            last_error=api.last_error,
            hooks=self._offer.registration.hooks,
        )

    def _bind(self, api: Api) -> tuple[CSource, Bindings]:
        if api not in self._bound:
            home = self._candidate.home(self._entries)
            headers = self._candidate.headers(api, self._entries)
            identity = home.about["sha256"] if home else ""
            if not headers and (beside := headers_beside(api)):
                headers, identity = beside, ""
            source = c_source_of(api, headers, identity)
            try:
                self._bound[api] = source, bindings_for(self._offer.manifest.name, source, self._cache)
            except (ValueError, OSError) as error:
                key = "headers" if source.headers else "declarations"
                message = f"{self._offer.manifest.path}: api.{key}: this C cannot be bound: {error}"
                raise FlavormanError("bad-manifest", message) from None
        return self._bound[api]

"""Writes an engine's manifest in a mirror, and keeps the entries of any earlier manifest there."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT

from flavorman._engines.catalogue.find import KnownEngine
from flavorman._engines.catalogue.write import keys_of_api, keys_of_entry, manifest_text, toml_text
from flavorman._engines.publish.carried_headers import headers_to_carry
from flavorman._engines.publish.mirror import Mirror
from flavorman._ground.base import words
from flavorman._ground.base.documents import read_text
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.manifests.read import parse_manifest
from flavorman._ground.manifests.runtimes import shipped_runtimes
from flavorman._ground.model.manifest import Artifact, Build, CApi, Manifest

Keys = dict[str, Any]


class MirrorManifest:
    """An engine's manifest in a mirror.

    A manifest that flavorman wrote is rewritten. A manifest that somebody wrote or edited only gains the new entries.
    """

    def __init__(self, mirror: Mirror, known_engine: KnownEngine) -> None:
        self._mirror, self._known_engine, self._source = mirror, known_engine, known_engine.manifest
        self._path = os.path.join(mirror.folder, f"{known_engine.manifest.name}.toml")
        self._header_folders: dict[tuple[str | None, tuple[str, ...]], Keys] = {}
        self._warnings: list[FallbackWarning] = []

    def save(self, fetched: list[Artifact]) -> list[FallbackWarning]:
        """Writes or extends the manifest, and returns warnings about entries that are out of date."""
        is_the_source = os.path.realpath(self._path) == os.path.realpath(self._source.path)
        if not self._source.is_lock and not is_the_source:  # a lock, or the source itself, needs no further manifest
            save_file(self._path, lambda: self._new_text(fetched))
        return self._warnings

    def _new_text(self, fetched: list[Artifact]) -> str:
        if not os.path.exists(self._path):
            return self._renewed(None)
        text = read_text(self._path, "bad-manifest")
        inherited = self._known_engine.hooks_manifest.api if self._known_engine.registration.manifest else None
        try:
            earlier = parse_manifest(text, self._path, inherited)
        except FlavormanError as error:
            raise FlavormanError("bad-manifest", f"{error} It is left as it is; correct it, or move it away.") from None
        if earlier.name != self._source.name:
            raise FlavormanError("bad-manifest", f"{self._path} is the manifest of '{earlier.name}'. Move it away.")
        is_untouched = text == _with_hash_line(text.partition("\n")[2])
        new = self._renewed(earlier) if is_untouched else self._extended(text, earlier, fetched)
        parse_manifest(new, self._path, inherited)
        return new

    def _renewed(self, earlier: Manifest | None) -> str:
        """Returns the text of a rewritten manifest.

        Builds that the mirror lacks stay listed, since without them a fallback to the CPU would give no warning.
        """
        source = self._source
        listed = [*source.builds, *_without_shipped(source.runtimes)]
        dropped = _not_listed(listed, (*earlier.builds, *earlier.runtimes)) if earlier else []
        listed += self._with_free_names(filter(self._mirror.holds, dropped), listed)
        builds, runtimes = self._entries(listed, source.api)
        for entries, future in ((builds, source.future_builds), (runtimes, source.future_runtimes)):
            entries += [entry.keys | ({"url": entry.file} if entry.file else {}) for entry in future]
        return _with_hash_line(manifest_text(source, builds, runtimes, self._copy_headers(source.api)))

    def _extended(self, text: str, earlier: Manifest, fetched: list[Artifact]) -> str:
        """Returns the text of an edited manifest with the new entries appended."""
        listed = [*earlier.builds, *earlier.runtimes]
        self._warnings = self._about_stale_entries(earlier, fetched)
        new = self._with_free_names(_not_listed(listed, _without_shipped(fetched)), listed)
        document = tomlkit.parse(text)
        for kind, entries in zip(("build", "runtime"), self._entries(new, earlier.api), strict=True):
            if entries and not isinstance(document.get(kind, tomlkit.aot()), AoT):
                raise FlavormanError("bad-manifest", f"{self._path}: entries can be added only to [[{kind}]] tables.")
            text += f"\n{toml_text({kind: entries})}" if entries else ""
        return text

    def _about_stale_entries(self, earlier: Manifest, fetched: list[Artifact]) -> list[FallbackWarning]:
        theirs = {(build.sha256, build.flavor): (build.yanked, keys_of_api(build.api)) for build in earlier.builds}
        stale = [
            build
            for build in fetched
            if isinstance(build, Build) and (build.sha256, build.flavor) in theirs
            if theirs[build.sha256, build.flavor] != (build.yanked, keys_of_api(build.api))
        ]
        message = (
            f"{self._path} has been edited, so its entries are left as they are. Its C API or its `yanked` for "
            f"{words.join(stale)} is not that of {self._source.path}. Correct it, or delete it and fetch again."
        )
        return [FallbackWarning("files-differ", message)] if stale else []

    def _with_free_names(self, artifacts: Iterable[Artifact], listed: list[Artifact]) -> list[Artifact]:
        """Returns the artifacts, and renames any whose file name a different listed artifact already has."""
        hashes = {artifact.file: artifact.sha256 for artifact in listed}
        return [
            artifact
            if hashes.get(artifact.file) in (None, artifact.sha256)
            else self._mirror.under_another_name(artifact)
            for artifact in artifacts
        ]

    def _entries(self, artifacts: list[Artifact], base: CApi) -> tuple[list[Keys], list[Keys]]:
        """Returns the tables of the builds and those of the runtimes. `base` is the API that they inherit."""
        builds, runtimes = [], []
        for artifact in artifacts:
            keys = keys_of_entry(artifact, base, self._mirror.url_of(artifact))
            if not isinstance(artifact, Build):
                runtimes.append(keys)
                continue
            if (artifact.api.folder, artifact.api.headers) != (base.folder, base.headers) and artifact.api.headers:
                own_headers = {"headers": list(artifact.api.headers), **self._copy_headers(artifact.api)}
                keys["api"] = keys.get("api", {}) | own_headers
            builds.append(keys)
        return builds, runtimes

    def _copy_headers(self, api: CApi) -> Keys:
        """Copies the headers beside the source manifest to a folder named by their hash, and returns the key for it."""
        if (api.folder, api.headers) not in self._header_folders:
            headers = headers_to_carry(api)
            folder = f"headers/{hashlib.sha256(ascii(headers).encode()).hexdigest()[:16]}"
            for inner, text in headers.items():
                Path(self._mirror.folder, folder, inner).parent.mkdir(parents=True, exist_ok=True)
                save_file(os.path.join(self._mirror.folder, folder, inner), text.encode())
            self._header_folders[api.folder, api.headers] = {"headers_folder": folder} if headers else {}
        return self._header_folders[api.folder, api.headers]


def _with_hash_line(body: str) -> str:
    """Prepends a line with the text's hash, which shows later whether the text has been edited."""
    return f"# Written by `flavorman fetch --to` ({hashlib.sha256(body.encode()).hexdigest()[:16]}).\n{body}"


def _without_shipped(artifacts: Iterable[Artifact]) -> list[Artifact]:
    shipped = set(shipped_runtimes().runtimes)
    return [artifact for artifact in artifacts if artifact not in shipped]


def _not_listed(listed: Iterable[Artifact], artifacts: Iterable[Artifact]) -> list[Artifact]:
    """Returns the artifacts that are not in `listed`. The library counts too, as one file may serve several flavors."""
    known = {(artifact.sha256, artifact.required_files[:1]) for artifact in listed}
    return [artifact for artifact in artifacts if (artifact.sha256, artifact.required_files[:1]) not in known]

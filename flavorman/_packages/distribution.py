"""One installed distribution, as its metadata describes it. Damaged metadata counts as saying nothing."""

import csv
import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from flavorman._ground.base.system_libraries import is_library_name
from flavorman._ground.model.releases import as_version

_MAY_NAME_A_BINARY = re.compile(r"\.(so|dll|pyd|dylib)", re.IGNORECASE)


class Binary(NamedTuple):
    path: str
    inner: str  # relative to the import folder, with `/`
    digest: str = ""  # as RECORD has it
    size: int | None = None


def is_binary_name(name: str) -> bool:
    return (is_library_name(name) or name.lower().endswith(".pyd")) and not os.path.basename(name).startswith("._")


class Distribution:
    def __init__(self, site: str, metadata_folder: str) -> None:
        self.site, self.folder = site, os.path.join(site, metadata_folder)
        from_folder = os.path.splitext(metadata_folder)[0].split("-")
        self.name: str = canonicalize_name(next(iter(self.fields("name")), from_folder[0]))
        self.version: str = next(iter(self.fields("version") + from_folder[1:]), "unknown")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}" if as_version(self.version) else self.name

    @property
    def as_it_was_installed(self) -> str:
        """A requirement that gets it again from where it came."""
        is_an_archive = self.origin and "archive_info" in self._direct_url
        return f"{self.name} @ {self.origin}" if is_an_archive else self.pin

    @property
    def is_condas(self) -> bool:
        return self._text("INSTALLER").strip().lower() in ("conda", "mamba", "micromamba", "rattler", "pixi")

    @property
    def was_built_here(self) -> bool:
        """An index takes no wheel with such a tag."""
        return re.search(r"(?m)^Tag: .*-linux_\w+\s*$", self._text("WHEEL")) is not None

    def is_among(self, releases: str) -> bool:
        """Tells whether its version meets a specifier. None meets an empty one."""
        version = as_version(self.version)
        return bool(releases and version and SpecifierSet(releases).contains(version, prereleases=True))

    def fields(self, key: str) -> list[str]:
        return [value for name, value in self._header if name == key]

    @cached_property
    def requirements(self) -> list[Requirement]:
        """All of them, whatever their markers."""
        found = []
        for text in self.fields("requires-dist"):
            try:
                found.append(Requirement(text))
            except InvalidRequirement:
                continue
            found[-1].name = canonicalize_name(found[-1].name)
        return found

    @cached_property
    def binaries(self) -> list[Binary]:
        """Its libraries and extension modules, those that have gone included."""
        lines = self._text("RECORD").splitlines()
        found = list(self._recorded(filter(_MAY_NAME_A_BINARY.search, lines)))
        roots = [self.site] if not lines else self._source_folders
        return found + [each for root in roots for name in self.import_names for each in binaries_under(root, name)]

    @cached_property
    def import_names(self) -> list[str]:
        return self._text("top_level.txt").split() or [self.name.replace("-", "_")]

    @property
    def origin(self) -> str | None:
        """The URL that it was installed from, if that was no index."""
        url = self._direct_url.get("url")
        return url if isinstance(url, str) else None

    @cached_property
    def _header(self) -> list[tuple[str, str]]:
        text = self._text("METADATA") or self._text("PKG-INFO") or _read(self.folder)
        lines = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
        return [(key.lower(), value.strip()) for key, _, value in lines if value.strip()]

    @cached_property
    def _direct_url(self) -> dict[str, object]:
        try:
            found = json.loads(self._text("direct_url.json"))
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    @property
    def _source_folders(self) -> list[str]:
        """Where an editable install has its modules."""
        about = self._direct_url.get("dir_info")
        if not (isinstance(about, dict) and about.get("editable") and (self.origin or "").startswith("file:///")):
            return []
        folder = unquote(urlsplit(self.origin or "").path)
        folder = folder.lstrip("/") if os.name == "nt" else folder
        return [folder, os.path.join(folder, "src")]

    def _recorded(self, lines: Iterator[str]) -> Iterator[Binary]:
        for line in lines:
            try:
                inner, digest, size, *_ = [*next(csv.reader([line])), "", ""]
            except csv.Error:
                continue
            if is_binary_name(inner) and "\0" not in inner:
                path = os.path.normpath(os.path.join(self.site, inner))
                yield Binary(path, inner.replace("\\", "/"), digest, int(size) if size.isdecimal() else None)

    def _text(self, file: str) -> str:
        return _read(os.path.join(self.folder, file))


def binaries_under(root: str, name: str) -> Iterator[Binary]:
    """Lists those of an import package that has no RECORD, with the libraries that it brings."""
    for top in (name, f"{name}.libs"):
        for folder, _, files in sorted(os.walk(os.path.join(root, top))):
            for file in sorted(filter(is_binary_name, files)):
                path = os.path.join(folder, file)
                if os.path.isfile(path):
                    yield Binary(path, os.path.relpath(path, root).replace(os.sep, "/"))


def _read(path: str) -> str:
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""

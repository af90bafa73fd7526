"""Decides which of a manifest's entries an artifact replaces. Releases often give different builds one file name."""

import filecmp
import os
import posixpath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from flavorman._ground.accelerators import registry
from flavorman._ground.manifests import values
from flavorman._ground.model import platforms

Keys = dict[str, Any]


class NewArtifact(NamedTuple):
    """A file that is being added to a manifest."""

    path: str
    sha256: str
    manifest_folder: str
    given_url: str | None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def url(self) -> str:
        """Returns the URL that was given, or else the file's path relative to the manifest."""
        if not self.given_url:
            relative = os.path.relpath(self.path, self.manifest_folder).replace(os.sep, "/")
            return f"./{relative}" if relative.startswith("~") else relative
        name = quote(self.name) if "://" in self.given_url else self.name
        return self.given_url + name if self.given_url.endswith("/") else self.given_url

    def has_the_name_of(self, entry: Keys) -> bool:
        url = entry.get("url", "")
        name_in_url = posixpath.basename(unquote(urlsplit(url).path) if "://" in url else url)
        return entry["file"] == self.name or (name_in_url == self.name and entry["file"].endswith(f"-{self.name}"))

    def has_the_bytes_of(self, entry: Keys) -> bool:
        return values.sha256(entry["sha256"]) == self.sha256

    def is_in_the_place_of(self, entry: Keys) -> bool:
        """Returns whether the entry's location now leads to this file, so that the entry can describe no other file."""
        local = self.local_path_of(entry)
        if local and os.path.exists(local) and not self.given_url:
            return os.path.samefile(local, self.path)
        return entry.get("url") in (None, self.url)

    def local_path_of(self, entry: Keys) -> str | None:
        url = entry.get("url")
        return os.path.join(self.manifest_folder, os.path.expanduser(url)) if url and "://" not in url else None

    def is_the_build_of(self, entry: Keys, found: Keys, usual_flavor: str) -> bool:
        """Returns whether this file is a rebuild of the entry's build. `found` has the measured or given keys."""
        if _kind_of_machine(found["platform"]) != _kind_of_machine(entry["platform"]):
            return False
        if self.given_url or self.local_path_of(entry):  # the files are in different places, so every key must agree
            new = str(found["version"]), found.get("flavor", usual_flavor), found.get("cpu_features", [])
            return new == (str(entry.get("version")), entry.get("flavor", usual_flavor), entry.get("cpu_features", []))
        # The file will most likely be uploaded over the earlier one, so keys that are unknown for it are taken from the
        # entry.
        known_keys_agree = all(found[key] == entry.get(key) for key in ("version", "flavor") if found.get(key))
        return known_keys_agree and _accelerators_of(found) == _accelerators_of(entry)

    def url_for(self, entry: Keys) -> str | None:
        """Returns the URL for an entry that this artifact replaces. It changes only if it is a stale local path."""
        local = self.local_path_of(entry)
        has_moved = local and not (os.path.isfile(local) and filecmp.cmp(local, self.path, shallow=False))
        return self.url if has_moved else entry.get("url")

    def free_name(self, entries: list[Keys]) -> str:
        """Returns a unique `file` for a new entry, since mirrors and locks tell a manifest's artifacts apart by it."""
        same_bytes = [
            entry["file"] for entry in entries if self.has_the_name_of(entry) and self.has_the_bytes_of(entry)
        ]
        if same_bytes:
            return str(same_bytes[0])
        is_taken = any(entry["file"] == self.name for entry in entries)
        return f"{self.sha256[:12]}-{self.name}" if is_taken else self.name


def _kind_of_machine(tags: str) -> set[tuple[str | None, ...]]:
    return {(each.os, each.libc, *each.arches) for each in platforms.parse(tags.lower())}


def _accelerators_of(keys: Keys) -> list[str]:
    return [accelerator.name for accelerator in registry.ACCELERATORS if keys.get(accelerator.name)]

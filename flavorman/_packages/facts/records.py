"""Lists all the files that an installed distribution owns, and tells whether they are as it recorded them."""

import base64
import csv
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from flavorman._ground.base import heartbeat
from flavorman._packages.facts.metadata import text_in
from flavorman._packages.model.distribution import Distribution

_BLOCK = 1 << 20


def files_of(distribution: Distribution) -> dict[str, str]:
    """Returns each file's recorded digest by its path. The digest is empty where none was recorded."""
    site, folder = distribution.site, distribution.metadata_path
    files = dict.fromkeys(_files_under(folder), "")
    if record := text_in(folder, "RECORD"):
        for line in record.splitlines():
            with suppress(csv.Error):
                inner, digest, *_ = [*next(csv.reader([line])), "", ""]
                files[os.path.normpath(os.path.join(site, inner))] = digest
    elif listed := text_in(folder, "installed-files.txt"):  # as `setup.py install` wrote it
        files |= {os.path.normpath(os.path.join(folder, line)): "" for line in listed.splitlines()}
    else:
        names = filter(str.isidentifier, distribution.import_names)
        for top in (name + ending for name in names for ending in ("", ".py", ".libs")):
            files |= dict.fromkeys(_files_under(os.path.join(site, top)), "")
    return {path: digest for path, digest in files.items() if "\0" not in path}


def are_intact(files: Mapping[str, str]) -> bool:
    """Returns whether every file with a recorded digest still matches it, which means reading them all.

    Files with no digest, such as bytecode, may come and go.
    """
    return any(files.values()) and all(_has_digest(path, digest) for path, digest in files.items() if digest)


def changed_among(files: Mapping[str, str]) -> list[str]:
    """Lists the files that exist but no longer match their recorded digest, which means reading them all."""
    return [path for path, digest in files.items() if digest and os.path.isfile(path) and not _has_digest(path, digest)]


def _files_under(path: str) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)


def _has_digest(path: str, digest: str) -> bool:
    algorithm, _, expected = digest.partition("=")
    try:
        hashed = hashlib.new(algorithm)
        with open(path, "rb") as file:
            while block := file.read(_BLOCK):
                hashed.update(block)
                heartbeat.beat()
    except (OSError, ValueError):
        return False
    return expected in (base64.urlsafe_b64encode(hashed.digest()).rstrip(b"=").decode(), hashed.hexdigest())

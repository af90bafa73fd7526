"""Reads a distribution's metadata, and lists its binaries. Damaged metadata is treated as empty."""

import csv
import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from flavorman._ground.base import recorded
from flavorman._ground.base.system_libraries import is_library_name
from flavorman._packages.families import apis, torch
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.distribution import Binary, Distribution

_MAY_NAME_A_BINARY = re.compile(r"\.(so|dll|pyd|dylib)", re.IGNORECASE)
_KERNEL_PACK = re.compile(r"^([^,\n]+\.kpack),", re.MULTILINE)
_CONDA_INSTALLERS = ("conda", "mamba", "micromamba", "rattler", "pixi")
_LARGEST_VERSION_MODULE = 1 << 16


def distributions_in(site: str, prefix: str = "") -> list[Distribution]:
    """Lists the distributions in an import folder, with their binaries listed but not yet read.

    `prefix` is the environment's prefix, where conda keeps libraries.
    """
    names = recorded.names_in(site, ending=(".dist-info", ".egg-info"))
    return [_distribution(site, name, prefix) for name in names if not name.startswith(("~", "."))]  # pip's leftovers


def binaries_under(root: str, name: str) -> Iterator[Binary]:
    """Lists the binaries of an import package that has no RECORD, including the libraries that it bundles."""
    for top in (name, f"{name}.libs"):
        for folder, _, files in sorted(os.walk(os.path.join(root, top))):
            for file in sorted(filter(_is_binary_name, files)):
                path = os.path.normpath(os.path.join(folder, file))
                if os.path.isfile(path):
                    yield Binary(path, os.path.relpath(path, root).replace(os.sep, "/"))


def folders_without_a_record(distribution: Distribution) -> list[str]:
    """Lists the folders that are searched for binaries, since editable and old-style installs do not record them."""
    folder = distribution.metadata_path
    has_a_record = os.path.isfile(os.path.join(folder, "RECORD"))
    roots = _source_folders(_origin_of(folder)) if has_a_record else [distribution.site]
    return [os.path.join(root, name) for root in roots for name in distribution.import_names]


def _distribution(site: str, folder_name: str, prefix: str) -> Distribution:
    folder = os.path.join(site, folder_name)
    name_from_folder, *after_the_name = os.path.splitext(folder_name)[0].split("-")
    version_from_folder = after_the_name[0] if after_the_name else "unknown"
    text = text_in(folder, "METADATA") or text_in(folder, "PKG-INFO") or text_in(site, folder_name)
    fields, _ = parse_email(text.partition("\n\n")[0])
    name: str = canonicalize_name(fields.get("name", "").strip() or name_from_folder)
    version = fields.get("version", "").strip() or version_from_folder
    import_names = text_in(folder, "top_level.txt").split() or [name.replace("-", "_")]
    installer = text_in(folder, "INSTALLER").strip().lower()
    is_condas = installer in _CONDA_INSTALLERS or (not installer and _is_listed_by_conda(name, folder_name, prefix))
    origin, listing = _origin_of(folder), text_in(folder, "RECORD")
    record = listing.splitlines()
    packs = _KERNEL_PACK.findall(listing) if ".kpack," in listing else []

    binaries = list(_recorded_binaries(site, record))
    unrecorded_roots = _source_folders(origin) if record else [site]
    for root in unrecorded_roots:
        binaries += [binary for import_name in import_names for binary in binaries_under(root, import_name)]
    if is_condas:
        for inner in project_of(name).conda_libraries:
            path = os.path.join(prefix, inner)
            if recorded.is_file(path):
                binaries.append(Binary(path, inner))
    variant, cuda = "", None
    if module := torch.version_file_of(name):
        variant, cuda = torch.variant_in(
            recorded.read_bytes(os.path.join(site, module), _LARGEST_VERSION_MODULE), version
        )
    return Distribution(
        name,
        version,
        site,
        tuple(binaries),
        requires=tuple(" ".join(each.split()) for each in fields.get("requires_dist", ())),  # a header may be folded
        extras=tuple(fields.get("provides_extra", ())),
        import_names=tuple(import_names),
        variant=variant,
        cuda=cuda,
        is_condas=is_condas,
        metadata_path=folder,
        kernel_files=tuple(ending for ending in _endings_of_kernels() if f"{ending}," in listing),
        kernel_packs=tuple(packs),
        has_lost_a_kernel_pack=not all(os.path.isfile(os.path.join(site, each)) for each in packs),
        was_built_here=bool(binaries) and _is_from_source(folder, origin),
        archive_url=str(origin.get("url")) if "archive_info" in origin else None,
        is_from_an_index=not origin,
    )


def _is_from_source(folder: str, origin: dict[str, Any]) -> bool:
    """Returns whether a distribution was built locally, going by its origin and its wheel's tag.

    No index should have a wheel that is tagged for plain Linux, though some do.
    """
    has_a_local_tag = re.search(r"(?m)^Tag: .*-linux_\w+\s*$", text_in(folder, "WHEEL"))
    return bool(has_a_local_tag) or "vcs_info" in origin or "dir_info" in origin


def _endings_of_kernels() -> list[str]:
    return [ending for api in apis.apis().values() for ending in api.files]


def _is_listed_by_conda(name: str, folder_name: str, prefix: str) -> bool:
    """Returns whether one of conda's own records lists this metadata folder.

    A conda package that was made with `setup.py install` names no installer, and its conda name may differ a little.
    """
    if not prefix:
        return False
    records = os.path.join(prefix, "conda-meta")
    similar = [each for each in recorded.names_in(records, ending=[".json"]) if name in canonicalize_name(each)]
    return any(f"/{folder_name}" in text_in(records, each) for each in similar)


def _recorded_binaries(site: str, record: list[str]) -> Iterator[Binary]:
    for line in filter(_MAY_NAME_A_BINARY.search, record):
        try:
            inner, digest, size, *_ = [*next(csv.reader([line])), "", ""]
        except csv.Error:
            continue
        if _is_binary_name(inner) and "\0" not in inner:
            path = os.path.normpath(os.path.join(site, inner))
            yield Binary(path, inner.replace("\\", "/"), digest, int(size) if size.isdecimal() else None)


def _is_binary_name(name: str) -> bool:
    return (is_library_name(name) or name.lower().endswith(".pyd")) and not os.path.basename(name).startswith("._")


def _origin_of(folder: str) -> dict[str, Any]:
    """Returns the contents of direct_url.json, which only a distribution that came from no index has."""
    try:
        found = json.loads(text_in(folder, "direct_url.json") or "{}")
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _source_folders(origin: dict[str, Any]) -> list[str]:
    """Lists where an editable install has its modules."""
    about, url = origin.get("dir_info"), str(origin.get("url"))
    if not (isinstance(about, dict) and about.get("editable") and url.startswith("file:///")):
        return []
    folder = unquote(urlsplit(url).path)
    folder = folder.lstrip("/") if os.name == "nt" else folder
    return [folder, os.path.join(folder, "src")]


def text_in(folder: str, name: str) -> str:
    """Returns a file's text, or an empty string if it cannot be read."""
    path = os.path.join(folder, name)
    try:
        if not os.path.isfile(path):  # Opening a pipe would block forever.
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""

"""Implements `manifest add`, which writes entries into a manifest and keeps its comments and corrections."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import tomlkit
from tomlkit.items import AoT, Item, Table

from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.publish import describe
from flavorman._engines.publish.closure import Closure, unmet_needs
from flavorman._engines.publish.inspect import Inspection, inspect_file, inspect_unpacked, is_archive, unpacked
from flavorman._engines.publish.new_entries import completed
from flavorman._engines.publish.same_build import NewArtifact
from flavorman._ground.base import words
from flavorman._ground.base.documents import SCHEMA, read_text
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import is_stream, save_file
from flavorman._ground.host.process import this_process
from flavorman._ground.manifests.read import need, parse_manifest
from flavorman._ground.model.conda import ENDINGS as CONDA_ENDINGS
from flavorman._ground.model.conda import opened_later_by
from flavorman._ground.model.manifest import Manifest
from flavorman._ground.store.archives.selection import HEADER_PATTERNS, MemberFilter, is_library
from flavorman._ground.store.transfer import sha256_of_file

_CORRECTED = "corrected"
_WIDEST = 100


@dataclass
class EntryOptions:
    """The publisher's options for new entries: what the binaries cannot show, or show wrongly."""

    runtime: bool = False
    url: str | None = None
    from_index: bool = False
    values: dict[str, Any] = field(default_factory=dict)  # keys that are written as they are given
    corrections: dict[str, Any] = field(default_factory=dict)  # keys that override what the binaries show
    needs: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    cpu: bool | None = None  # whether a GPU build is offered for the CPU too
    # By accelerator, for GPU code that does not record its toolkit.
    toolkit: dict[str, str] = field(default_factory=dict)
    packages_folder: str | None = None  # the folder in which to keep the conda packages that the build links to
    # Whether the manifest is a draft, whose API is borrowed and is not checked against the artifact.
    is_a_draft: bool = False


class _Written(NamedTuple):
    """An entry that was written, with the line that reports it."""

    artifact: str
    file: str
    library: str | None
    line: str


def add_entries(path: str, name: str | None, artifacts: list[str], options: EntryOptions) -> list[str]:
    """Adds or updates an entry for each artifact, and returns a line of report for each.

    The manifest is replaced only once all of it is valid.
    """
    report: list[str] = []

    def new_text() -> str:
        text, report[:] = _with_entries(path, name, artifacts, options)
        return text

    try:
        save_file(path, new_text)
    except UnicodeEncodeError:
        message = f"Cannot write {path}: a manifest is UTF-8, and a name or path given for it is not. Rename that."
        raise FlavormanError("bad-manifest", message) from None
    except OSError as error:
        raise FlavormanError("bad-manifest", f"Cannot write {path}: {words.cause(error)}.") from None
    return report


def _with_entries(path: str, name: str | None, artifacts: list[str], options: EntryOptions) -> tuple[str, list[str]]:
    """Returns the manifest's new text, and a line of report for each artifact."""
    if os.path.lexists(path) and not is_stream(path):
        text = read_text(path, "bad-manifest")
    else:
        text = tomlkit.dumps({"schema": SCHEMA, "name": name or os.path.splitext(os.path.basename(path))[0].lower()})
    engine = parse_manifest(text, path).name
    document = tomlkit.parse(text)
    kind = "runtime" if options.runtime else "build"
    entries = document.setdefault(kind, tomlkit.aot())
    if not isinstance(entries, AoT):
        raise FlavormanError("bad-manifest", f"{path}: {kind}: entries can be added only to [[{kind}]] tables.")
    folder = os.path.dirname(os.path.abspath(path))
    written = [each for artifact in artifacts for each in _add(entries, engine, artifact, folder, options)]
    about_runtimes = []
    if options.values.get("channel") and not options.runtime:
        about_runtimes = _add_closures(document, path, [each.file for each in written], options.packages_folder)
    text, report = tomlkit.dumps(document), []
    for each in written:
        about_api: list[str] = []
        if not options.is_a_draft:
            text, about_api = completed(text, path, each.artifact, each.file, each.library)
        report.append(" ".join([f"{each.line}.", *about_api]) if about_api else each.line)
    parse_manifest(text, path)
    return text, report + about_runtimes


def _add_closures(document: tomlkit.TOMLDocument, path: str, files: list[str], keep_in: str | None) -> list[str]:
    """Adds a runtime for each package of the conda channel that these builds link to."""

    def as_it_stands() -> Manifest:
        return parse_manifest(tomlkit.dumps(document), path)

    report = []
    for build in (build for build in as_it_stands().builds if build.file in files):
        closure, left_to_the_system = None, list[str]()
        with tempfile.TemporaryDirectory(prefix="flavorman-") as folder:
            while unmet := [each for each in unmet_needs(build, as_it_stands()) if each not in left_to_the_system]:
                closure = closure or Closure(build, keep_in or folder)
                package = closure.package_providing(unmet[0])
                if not package:
                    left_to_the_system.append(unmet[0])
                    report.append(
                        f"{build.file}: {unmet[0]} is in no package that goes with it, and is left to the system"
                    )
                    continue
                runtimes = document.setdefault("runtime", tomlkit.aot())
                earlier = [each for each in as_it_stands().runtimes if each.file == os.path.basename(package.path)]
                provides = [*(earlier[0].provides if earlier else ()), *package.provides]
                values = {"channel": build.channel, "provides": provides}
                options = EntryOptions(runtime=True, from_index=True, values=values, needs=opened_later_by(unmet[0]))
                report += [each.line for each in _add(runtimes, as_it_stands().name, package.path, folder, options)]
                left_to_the_system.append(unmet[0])  # look for each soname only once, whatever its file is called
    return report


def _add(entries: AoT, engine: str, artifact: str, folder: str, options: EntryOptions) -> list[_Written]:
    """Writes the entries for one artifact. One file may serve several flavors, each with a library of its own."""
    _require_an_archive(artifact)
    new = NewArtifact(artifact, sha256_of_file(artifact), folder, options.url)
    file, library = new.name, options.values.get("library")
    of_the_file: list[Table] = [entry for entry in entries if _renews(new, entry.unwrap(), engine, options)]
    chosen: list[Table | None] = [*_entries_meant(of_the_file, options)]
    if not library and len(chosen) > 1 and "flavor" in options.values:
        raise FlavormanError("bad-manifest", f"{file} serves several flavors; say which is meant with --library.")
    written = []
    for entry in chosen or [None]:
        ignore = list(dict.fromkeys([*(entry.unwrap().get("ignore", []) if entry else []), *options.ignore]))
        only = library or (entry.get("library") if entry else None)
        provides = options.values.get("provides", []) if options.values.get("channel") else []
        inspection = _inspect(
            engine, artifact, ignore, only, is_certain=bool(library) or len(of_the_file) > 1, provides=provides
        )
        if not entry and of_the_file:  # the same flavor with another library is a correction
            flavor = describe.flavor_of(
                file, inspection, describe.measured(artifact, inspection) | options.values | options.corrections
            )
            entry = next((each for each in of_the_file if each["flavor"] == options.values.get("flavor", flavor)), None)
        listed_as = str(of_the_file[0]["file"]) if of_the_file else new.free_name(entries.unwrap())
        entry, line = _write(entries, entry, engine, new, listed_as, replace(options, ignore=ignore), inspection)
        if others := inspection.not_surveyed:
            line += f"; {words.count(len(others), 'other library', 'other libraries')} in it not counted"
        written.append(_Written(artifact, listed_as, entry.unwrap().get("library"), line))
    return written


def _require_an_archive(artifact: str) -> None:
    if not is_archive(artifact):
        inspect_file(artifact)
        raise FlavormanError(
            "bad-binary", f"{artifact} is a library, not an archive. Pack it in a wheel, zip or tar file."
        )


def _renews(new: NewArtifact, entry: dict[str, Any], engine: str, options: EntryOptions) -> bool:
    """Returns whether the artifact replaces the file of this existing entry."""
    if not new.has_the_name_of(entry):
        return False
    if new.has_the_bytes_of(entry) or new.is_in_the_place_of(entry):
        return True
    ignore, library = [*entry.get("ignore", []), *options.ignore], options.values.get("library") or entry.get("library")
    inspection = _inspect(engine, new.path, ignore, library, False, [])
    found = describe.measured(new.path, inspection) | {"version": describe.version_of(new.name)}
    found |= options.values | options.corrections
    return new.is_the_build_of(entry, found, "" if options.runtime else describe.flavor_of(new.name, inspection, found))


def _entries_meant(of_the_file: list[Table], options: EntryOptions) -> list[Table]:
    """Returns those of a file's entries that the given library or flavor selects."""
    if library := options.values.get("library"):
        return [entry for entry in of_the_file if entry.get("library") == library]
    return [entry for entry in of_the_file if entry.get("flavor") == options.values.get("flavor")] or of_the_file


def _inspect(
    engine: str, artifact: str, ignore: list[str], library: str | None, is_certain: bool, provides: list[str]
) -> Inspection:
    """Unpacks an artifact, and inspects the libraries that count for its entry.

    If the engine's library is evident from its name, the other libraries are taken for its parts, and count too.
    """
    with unpacked(artifact, MemberFilter(ignore=(*ignore, *HEADER_PATTERNS))) as (root, content):
        names = [name for name in [*content.files, *content.links] if is_library(name)]
        if provides:
            return inspect_unpacked(
                root, content, provides[0], ["../" * provides[0].count("/") + each for each in provides[1:]]
            )
        if artifact.endswith(CONDA_ENDINGS) and not library:  # a conda package also has libraries for its programs
            library, is_certain = describe.usual_library(engine, names), True
        if not library or (not is_certain and library == describe.usual_library(engine, names)):
            return inspect_unpacked(root, content)
        plugins = registration_of(engine, this_process().import_folders).plugins
        return inspect_unpacked(root, content, str(library), plugins)


def _write(
    entries: AoT,
    entry: Table | None,
    engine: str,
    new: NewArtifact,
    listed_as: str,
    options: EntryOptions,
    inspection: Inspection,
) -> tuple[Table, str]:
    """Creates or updates one entry. Returns the entry, and a line that says what changed."""
    artifact, file, ignore, sha256 = new.path, new.name, options.ignore, new.sha256
    old: dict[str, Any] = entry.unwrap() if entry else {}
    measured = describe.measured(artifact, inspection)
    is_same_part = ignore == old.get("ignore", []) and options.values.get("library") in (None, old.get("library"))
    is_as_before = old.get("sha256", "").lower() == sha256 and is_same_part
    for key in measured:
        if entry and (is_as_before or _has_comment(entry, key)):
            measured[key] = old.get(key)
    # If `ignore` and the library are unchanged, the old needs are kept: any that the binaries do not name was added on
    # purpose. Otherwise they are dropped, since they may belong to files that are now ignored.
    added = old.get("needs", []) if is_same_part else []
    measured["needs"] = _merged_needs(measured["needs"] or [], added, options.needs)
    for name, toolkit in options.toolkit.items():
        if inspection.survey.requirements.code_for(name) and not measured[name]:
            measured[name] = toolkit
    measured |= options.corrections

    values = _identity(engine, file, inspection, old | options.values, measured, options.runtime)
    if not options.runtime:
        is_kept = entry and (_has_comment(entry, "cpu") or (is_as_before and "cpu" in old))
        measured["cpu"] = old.get("cpu") if is_kept else describe.runs_on_cpu(inspection, values["library"])
        if options.cpu is not None:
            measured["cpu"] = options.cpu and bool(inspection.survey.gpu_code)
    values |= {"platform": measured.pop("platform"), "file": listed_as, "url": _url(new, entry, options)}
    values |= {"sha256": sha256, "size": os.path.getsize(artifact), **measured, "ignore": ignore, **options.values}
    if entry is None:
        entry = tomlkit.table()
        entry.trivia.indent = "" if entries and entries[-1].as_string().endswith("\n\n") else "\n"
    changed = [key for key, value in values.items() if _put(entry, key, value, key in options.corrections)]
    what = " ".join(str(values[key]) for key in ("version", "flavor") if values.get(key))
    if not old:
        entries.append(entry)
        return entry, f"{file}: {what} added"
    if changed:
        return entry, f"{file}: {what} updated ({', '.join(changed)})"
    return entry, f"{file}: {what} unchanged"


def _identity(
    engine: str, file: str, inspection: Inspection, known: dict[str, Any], measured: dict[str, Any], runtime: bool
) -> dict[str, Any]:
    """Returns the keys that say what an entry is: its version, and its flavor and library or what it provides."""
    version = known.get("version") or describe.version_of(file)
    if runtime:
        return {"provides": known.get("provides") or describe.provided_by(file, inspection), "version": version}
    if not version:
        raise FlavormanError("bad-binary", f"The name {file} has no version in it. Give the version with --version.")
    library = known.get("library") or describe.library_of(engine, file, inspection)
    if library not in inspection.libraries:
        raise FlavormanError(
            "bad-binary", f"{file} holds no '{library}'.{words.suggestion(library, inspection.libraries)}"
        )
    usual_flavor = describe.flavor_of(file, inspection, known | measured)
    return {"version": version, "flavor": known.get("flavor") or usual_flavor, "library": library}


def _merged_needs(*lists: list[str]) -> list[str]:
    """Merges lists of needs into one need for each soname. A later list's version limit wins."""
    try:
        return list({need(text).soname: text for texts in lists for text in texts}.values())
    except ValueError as error:
        raise FlavormanError("bad-manifest", f"needs: {error}.") from None


def _url(new: NewArtifact, entry: Table | None, options: EntryOptions) -> str | None:
    if options.from_index and not options.url:
        return None
    if entry is None or options.url:
        return new.url
    return str(entry["url"]) if _has_comment(entry, "url") else new.url_for(entry.unwrap())


def _put(entry: Table, key: str, value: Any, is_correction: bool) -> bool:
    """Sets or removes one key of an entry, and returns whether the entry changed.

    A value that is already right keeps its layout.
    """
    if not value and not is_correction:
        is_stale = key in entry and bool(entry[key])
        if not is_stale:
            return False
        return entry.pop(key) is not None
    changed = key not in entry or entry.item(key).unwrap() != value
    if changed:
        item: Any = tomlkit.item(value)
        if isinstance(value, list) and len(item.as_string()) > _WIDEST:
            item.multiline(True)
        elif isinstance(value, dict):
            item = tomlkit.inline_table()
            item.update(value)
        entry[key] = item
    if is_correction and not _has_comment(entry, key):
        cast(Item, entry.item(key)).comment(_CORRECTED)
    return changed


def _has_comment(entry: Table, key: str) -> bool:
    """Returns whether a key has a comment beside it, which marks its value as a correction."""
    return key in entry and bool(cast(Item, entry.item(key)).trivia.comment)

"""Keeps the journal of one change to an environment, from which the change can be undone at any moment.

A journal is a numbered folder in `site-packages/.flavorman`. Its contents tell how far the change has come:

    journal.json   Written before anything is changed, and lists every change. If it is absent, nothing changed.
    new/N          What the installer's Nth run has unpacked.
    old/N          The Nth file or folder that has been set aside.
    saved/N        The Nth file that is edited in place, as it was.
    temporary      Names the installer's temporary folder, where that is elsewhere.
    placed         New files may be in the environment.
    finished       The change is complete, and has passed its check.

A rollback removes these in the opposite order, so it needs no free space, and can be run again if it is interrupted.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._packages.apply import moves
from flavorman._packages.facts.records import files_of
from flavorman._packages.model.distribution import Distribution

FOLDER_NAME = ".flavorman"
TEMPORARY_PREFIX = "flavorman-download-"
_SCHEMA = 1


@dataclass
class JournalEntries:
    """The keys of journal.json. Paths are relative to the site folder, so that an environment can be moved."""

    removed: list[str]  # distributions, each as "name version"
    installed: list[str]
    untouched: list[str]
    preloaded: list[str]  # the packages that get the import hook
    set_aside: list[str]
    added: list[str]  # files
    new_folders: list[str]
    edited: dict[str, str]  # for each file, the SHA-256 of what was written to it
    records: dict[str, str] = field(default_factory=dict)  # by new distribution, a digest of its files' digests
    time: float = field(default_factory=time.time)
    schema: int = _SCHEMA


@dataclass(frozen=True)
class Journal:
    """The journal in one numbered folder."""

    folder: str

    @classmethod
    def begin(cls, site: str) -> "Journal":
        earlier = journals_in(site)
        number = int(os.path.basename(earlier[-1].folder)) + 1 if earlier else 1
        journal = cls(os.path.join(site, FOLDER_NAME, str(number)))
        os.makedirs(journal.folder)
        return journal

    @property
    def site(self) -> str:
        return os.path.dirname(os.path.dirname(self.folder))

    @property
    def downloads(self) -> str:
        """The folder in which new distributions are unpacked."""
        return str(self._part("new"))

    @property
    def time(self) -> float:
        """The time of the journal's last change; 0 if another process has just removed it."""
        try:
            return os.path.getmtime(self.folder)
        except OSError:
            return 0

    @property
    def has_changes(self) -> bool:
        """Whether the install has got far enough that it may have changed the environment."""
        return self._part("journal.json").exists()

    @property
    def is_finished(self) -> bool:
        return self._part("finished").exists()

    @property
    def size(self) -> int:
        """The bytes that have been set aside."""
        return sum(path.lstat().st_size for path in self._part("old").rglob("*") if not path.is_dir())

    def entries(self) -> JournalEntries:
        path = self._part("journal.json")
        try:
            document = json.loads(path.read_bytes())
            if document["schema"] > _SCHEMA:
                raise FlavormanError("install-failed", f"{path} was written by a newer flavorman. Use that version.")
            return JournalEntries(**document)
        except (OSError, ValueError, TypeError, KeyError) as error:
            message = f"Cannot read {path}: {words.cause(error)}. What was set aside is in {self._part('old')}."
            message += f" To go on with the environment as it is, move {self.folder} elsewhere."
            raise FlavormanError("install-failed", message) from None

    def relative(self, paths: Iterable[str]) -> list[str]:
        return [os.path.relpath(path, self.site) for path in paths]

    def absolute(self, paths: Iterable[str]) -> list[str]:
        return [os.path.normpath(os.path.join(self.site, path)) for path in paths]

    def note_temporary_folder(self, folder: str) -> None:
        self._part("temporary").write_bytes(os.fsencode(folder))

    def write_ahead(self, entries: JournalEntries) -> None:
        """Saves the entries, and a copy of each file that will be edited. Call it before any change."""
        self._part("saved").mkdir()
        for number, path in enumerate(self.absolute(entries.edited)):
            save_file(str(self._part("saved", number)), Path(path).read_bytes())
        self._save(entries)

    def note_edits(self) -> None:
        """Records what the edited files now hold, so that a later edit of the user's can be told from ours."""
        entries = self.entries()
        entries.edited = {path: _digest(self.absolute([path])[0]) for path in entries.edited}
        self._save(entries)

    def swap(self, arriving: Mapping[str, str]) -> None:
        """Sets aside what the entries list, and moves in each new file or folder from where it was unpacked."""
        for number, path in enumerate(self.absolute(self.entries().set_aside)):
            moves.move(path, str(self._part("old", number)))
        self._part("placed").touch()
        for source, destination in arriving.items():
            moves.move(source, destination)

    def finish(self) -> None:
        """Marks the change as complete.

        Earlier journals are discarded only now, and only if this change has replaced a package.
        """
        self._part("finished").touch()
        if not self.entries().removed:
            return
        for earlier in journals_in(self.site):
            if earlier.folder != self.folder:
                earlier.discard()

    def edited_since(self) -> list[str]:
        """Lists the files whose content a rollback would lose."""
        edited = self.entries().edited if self.has_changes else {}
        return [
            path
            for number, (path, written) in enumerate(zip(self.absolute(edited), edited.values(), strict=True))
            if _digest(path) not in ("", written, _digest(str(self._part("saved", number))))
        ]

    def roll_back(self) -> None:
        """Puts everything back, and removes the journal. Raises OSError."""
        if self.has_changes:
            entries = self.entries()
            self._part("finished").unlink(missing_ok=True)
            if self._part("placed").exists():
                _remove(self.absolute(entries.added), self.absolute(entries.new_folders))
                self._part("placed").unlink()
            self.remove_downloads()
            for number, path in enumerate(self.absolute(entries.set_aside)):
                if os.path.lexists(old := self._part("old", number)):
                    moves.move(str(old), path)
            for number, path in enumerate(self.files_to_restore()):
                save_file(path, self._part("saved", number).read_bytes())
        self.discard()

    def files_to_restore(self) -> list[str]:
        """Lists the edited files; none if they are all missing, as when the environment has been moved."""
        paths = self.absolute(self.entries().edited)
        return paths if any(map(os.path.exists, paths)) else []

    def discard(self) -> None:
        """Removes the journal and its temporary folder, and restores nothing."""
        if self._part("temporary").exists():
            folder = os.fsdecode(self._part("temporary").read_bytes())
            if os.path.basename(folder).startswith(TEMPORARY_PREFIX):
                moves.remove_folder(folder)
        self._part("journal.json").unlink(missing_ok=True)
        self._part("finished").unlink(missing_ok=True)
        moves.remove_folder(self.folder)

    def remove_downloads(self) -> None:
        moves.remove_folder(self.downloads)

    def _save(self, entries: JournalEntries) -> None:
        save_file(str(self._part("journal.json")), json.dumps(asdict(entries), indent=1))

    def _part(self, *names: object) -> Path:
        return Path(self.folder, *map(str, names))


def journals_in(site: str) -> list[Journal]:
    """Lists a site folder's journals, from the oldest to the newest."""
    home = os.path.join(site, FOLDER_NAME)
    try:
        numbers = sorted(filter(str.isdecimal, os.listdir(home)), key=int)
    except OSError:
        return []
    return [Journal(os.path.join(home, number)) for number in numbers]


def _remove(files: Sequence[str], new_folders: Iterable[str]) -> None:
    """Removes files, their bytecode and the new folders. A folder stays if anything else has been put in it since."""
    compiled = list(moves.compiled_from(files))
    for path in (*compiled, *files):
        moves.remove_file(path)
    for folder in sorted({*new_folders, *map(os.path.dirname, compiled)}, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def digest_of_record(distribution: Distribution) -> str:
    """Returns a digest that tells two builds of one version apart.

    The metadata folder is left out, since an installer adds files about itself there.
    """
    own = os.path.join(distribution.metadata_path, "")
    digests = sorted(
        digest
        for path, digest in files_of(distribution).items()
        if digest and moves.is_below(path, [distribution.site]) and not path.startswith(own)
    )
    return hashlib.sha256("\n".join(digests).encode()).hexdigest()


def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if os.path.isfile(path) else ""

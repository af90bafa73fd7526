"""Undoes the last change to an environment, and reports a change that was interrupted."""

import os
import shutil
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._packages.apply import commands, locking
from flavorman._packages.apply.journal import Journal, JournalEntries, digest_of_record, journals_in
from flavorman._packages.apply.signals import one_interruption
from flavorman._packages.apply.swap import installed_in
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.records import changed_among, files_of
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import requirements_of


class UndoSummary(NamedTuple):
    """What undoing a change would do."""

    description: str  # a sentence
    removed: list[str]
    restored: list[str]  # distributions, and the files of a uv project
    warnings: list[FallbackWarning]


def last_journal(environment: Environment) -> Journal | None:
    latest = [journals[-1] for journals in map(journals_in, environment.own_sites) if journals]
    return max(latest, key=lambda journal: journal.time, default=None)


def unfinished_install(environment: Environment) -> FallbackWarning | None:
    """Returns a warning if an install in this environment is running or was interrupted."""
    journal = last_journal(environment) if environment.executable else None
    if not journal or journal.is_finished:
        return None
    if locking.is_locked(journal.site):
        message = "An install is running in this environment, so its packages may be about to change."
    else:
        message = interruption_message(journal, environment)
    return FallbackWarning("install-unfinished", message)


def interrupted_journal(environment: Environment) -> Journal | None:
    """Returns the journal of an install that was interrupted after it had begun to change the environment."""
    journal = last_journal(environment)
    is_unfinished = journal and journal.has_changes and not journal.is_finished
    return journal if journal and is_unfinished and not locking.is_locked(journal.site) else None


def interruption_message(journal: Journal, environment: Environment) -> str:
    command = commands.flavorman_command(["install", "--undo"], environment)
    if journal.has_changes:
        return (
            "An install in this environment was interrupted, and may have left it broken. To restore it, run "
            f"`{command}`"
        )
    return (
        "An install in this environment was interrupted before it changed anything. To remove its downloads, run "
        f"`{command}`"
    )


def undo(environment: Environment, agrees: Callable[[UndoSummary], bool], tell: Callable[[str], None]) -> bool:
    """Undoes the last install if `agrees` accepts the summary. Returns whether it was undone."""
    while journal := last_journal(environment):
        with locking.install_lock(journal.site, tell):
            # The install that held the lock has ended, so there is another last journal.
            if journal != last_journal(environment):
                continue
            changed = [*journal.edited_since(), *_changed_by_hand(journal, environment)]
            edited = {path: _unused_name(f"{path}.before-undo") for path in changed}
            if not agrees(_summary_of(journal, environment, edited)):
                return False
            _roll_back(journal, edited)
            return True
    message = f"There is nothing to undo in {environment.prefix}. Only flavorman's last install there can be undone."
    raise FlavormanError("nothing-to-undo", message)


def _roll_back(journal: Journal, edited: dict[str, str]) -> None:
    with one_interruption() as ignore_signals:
        ignore_signals()
        try:
            for path, copy in edited.items():
                shutil.copy2(path, copy)
            journal.roll_back()
        except OSError as error:
            message = (
                f"Not everything could be put back. {words.os_failure(error)} Fix that, and run this command again."
            )
            raise FlavormanError("install-failed", message) from None


def _summary_of(journal: Journal, environment: Environment, edited: dict[str, str]) -> UndoSummary:
    if not journal.has_changes:
        return UndoSummary(
            "The last install was interrupted before it changed anything. Its downloads are removed.", [], [], []
        )
    entries = journal.entries()
    newcomers = _installed_since(journal, entries, environment)
    added = set(map(_name_in, entries.installed)) - set(map(_name_in, entries.removed))
    markers = {"python_version": environment.short_version, "python_full_version": environment.version}
    warnings = [
        FallbackWarning("package-mismatch", f"{each} has been installed since, and requires {words.join(needed)}.")
        for each in newcomers
        if (needed := sorted(added & {requirement.name for requirement in requirements_of(each, markers)}))
    ]
    if entries.edited and not journal.files_to_restore():
        message = (
            "The environment is no longer in its uv project, so that project's pyproject.toml and uv.lock stay as "
            "they are."
        )
        warnings.append(FallbackWarning("files-differ", message))
    warnings += [
        FallbackWarning("files-differ", f"{path} has been edited since the install. Your version is kept as {copy}.")
        for path, copy in edited.items()
    ]
    when = time.strftime("%Y-%m-%d at %H:%M", time.localtime(entries.time))
    return UndoSummary(
        f"This undoes the install of {when}{'' if journal.is_finished else ', which was cut off'}.",
        [*entries.installed, *(f"the import hook for {name}" for name in entries.preloaded)],
        [*entries.removed, *journal.files_to_restore()],
        warnings,
    )


def _installed_since(journal: Journal, entries: JournalEntries, environment: Environment) -> list[Distribution]:
    """Lists the distributions that have been installed since the journal's change.

    Raises an error if one of them overlaps that change, since a rollback would mix the two.
    """
    now = installed_in(environment)
    known = {*entries.untouched, *entries.installed}
    if not journal.is_finished:
        known.update(entries.removed)
    ours = entries.records if journal.is_finished else {}
    other_builds = [each for each in now if str(each) in ours and ours[str(each)] != digest_of_record(each)]
    newcomers = [each for each in now if str(each) not in known or each in other_builds]
    names, added = set(map(_name_in, entries.removed + entries.installed)), set(journal.absolute(entries.added))
    clashes = [
        each for each in newcomers if each.name in names or any(map(_has_content, added & files_of(each).keys()))
    ]
    if clashes:
        raise FlavormanError(
            "install-failed",
            f"The last install cannot be undone, because {words.join(clashes)} has been installed over it. Uninstall "
            f"that first; or, to keep things as they are, delete {journal.folder}. Nothing was changed.",
        )
    return newcomers


def _changed_by_hand(journal: Journal, environment: Environment) -> list[str]:
    """Lists the install's files that have changed since, such as a library that the user has built."""
    if not journal.is_finished:
        return []
    entries = journal.entries()
    _installed_since(journal, entries, environment)  # This raises early if an installer made the changes.
    added = set(journal.absolute(entries.added))
    installed = [each for each in installed_in(environment) if str(each) in entries.installed]
    return [path for each in installed for path in changed_among(files_of(each)) if path in added]


def _name_in(label: str) -> str:
    return label.partition(" ")[0]


def _has_content(path: str) -> bool:
    """Returns whether a file is neither empty nor bytecode. Many wheels share an empty __init__.py."""
    return not path.endswith(".pyc") and os.path.isfile(path) and os.path.getsize(path) > 0


def _unused_name(path: str) -> str:
    names = (f"{path}-{number}" if number > 1 else path for number in count(1))
    return next(name for name in names if not os.path.lexists(name))

"""Makes one change to an environment: downloads and unpacks it, swaps it in, and rolls it back on any failure."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.base.stderr import Display
from flavorman._packages.apply import commands, destination, lasting_preload, uv_project
from flavorman._packages.apply.installer_run import run_installer
from flavorman._packages.apply.installers import Command
from flavorman._packages.apply.journal import TEMPORARY_PREFIX, Journal, JournalEntries, digest_of_record
from flavorman._packages.apply.signals import one_interruption
from flavorman._packages.apply.stage import StagingArea
from flavorman._packages.apply.swap import swap_for, unpacked_files
from flavorman._packages.apply.uv_lock import lock_again
from flavorman._packages.facts.environment import Environment
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.outcome import Outcome


class Transaction:
    """One change to an environment. Use it inside `all_or_nothing`, while holding the environment's lock."""

    def __init__(self, environment: Environment, inventory: Inventory, site: str, display: Display, lock: int) -> None:
        self._environment, self._inventory, self._display, self._lock = environment, inventory, display, lock
        self.site, self.journal = site, Journal.begin(site)
        self._temporary = ""
        self._is_kept = False

    @contextmanager
    def all_or_nothing(self, download_size: int | None) -> Iterator[None]:
        """Rolls the change back at the end of the block, unless `keep` was called.

        An expected failure or an interruption becomes a FlavormanError that says what was rolled back.
        """
        with one_interruption() as ignore_signals:
            try:
                try:
                    place = destination.folder_for_downloads(self.journal.folder, download_size)
                    with tempfile.TemporaryDirectory("", TEMPORARY_PREFIX, place, ignore_cleanup_errors=True) as folder:
                        self._temporary = folder
                        self.journal.note_temporary_folder(folder)
                        yield
                finally:
                    ignore_signals()
            except (FlavormanError, OSError, KeyboardInterrupt) as error:
                raise self._after_rolling_back(error) from None
            except BaseException:
                self.journal.roll_back()
                raise
            if self._is_kept:
                self.journal.finish()
            else:
                self.journal.roll_back()

    def keep(self) -> None:
        self._is_kept = True

    def new_stage(self) -> StagingArea:
        return StagingArea(self.journal.downloads, self._environment, self._inventory, self.run)

    def run(self, command: Command, variables: Mapping[str, str]) -> None:
        run_installer(command, {"TMPDIR": self._temporary, **variables}, self._display, self._lock)

    def swap_in(self, stage: StagingArea, outcome: Outcome) -> list[str]:
        """Journals the change and moves the staged files into place. Returns the names of the changed modules."""
        environment, journal, proposal = self._environment, self.journal, outcome.proposal
        unpacked = unpacked_files(stage.unpacked.values())
        hooked = [outcome.judgements[0].of(name) for name in proposal.preloaded_by_hook]
        if hooked:
            folder = os.path.join(journal.downloads, "hook")
            unpacked[folder] = lasting_preload.write_hook(hooked, self.site, folder)
        leaving = {*proposal.change.uninstall, *proposal.change.evict, *stage.unpacked}
        swap = swap_for(environment, self.site, leaving, unpacked)
        modules = sorted(_modules_in(unpacked))
        destination.require_no_hiding_copy(modules, environment, self.site, swap.set_aside)
        edits = edits_for(environment, outcome)
        edited = [*edits, os.path.join(environment.uv_project or "", "uv.lock")] if edits else []

        journal.write_ahead(
            JournalEntries(
                removed=list(map(str, swap.leaving)),
                installed=list(map(str, stage.unpacked.values())),
                untouched=list(map(str, swap.staying)),
                preloaded=proposal.preloaded_by_hook,
                set_aside=journal.relative(swap.set_aside),
                added=journal.relative(swap.added),
                new_folders=journal.relative(swap.new_folders),
                edited=dict.fromkeys(journal.relative(edited), ""),
                records={str(each): digest_of_record(each) for each in stage.unpacked.values()},
            )
        )
        if edits:
            for path, text in edits.items():
                save_file(path, text)
            journal.note_edits()
            lock_again(environment, proposal.change, stage.unpacked.values(), self.run)
            journal.note_edits()
        journal.swap(swap.arriving)
        journal.remove_downloads()
        lasting_preload.try_hook(hooked, environment, self.site)
        return modules

    def _after_rolling_back(self, error: BaseException) -> FlavormanError:
        if isinstance(error, FlavormanError):
            code, cause = error._code, error.message.removesuffix(" Nothing was changed.")
        else:
            code = "install-failed"
            cause = words.os_failure(error) if isinstance(error, OSError) else "The install was interrupted."
        state = "Everything has been put back as it was." if self.journal.has_changes else "Nothing was changed."
        try:
            self.journal.roll_back()
        except OSError as in_the_way:
            state = f"Not everything could be put back. {words.os_failure(in_the_way)} When you have fixed that, run:"
            failure = FlavormanError("install-failed", f"{cause} {state}")
            failure._details = {"restore": commands.flavorman_command(["install", "--undo"], self._environment)}
            return failure
        return FlavormanError(code, f"{cause} {state}")


def edits_for(environment: Environment, outcome: Outcome) -> dict[str, str]:
    """Returns the new text of each of a uv project's files that must change."""
    try:
        return uv_project.edits_for(environment.uv_project, outcome) if environment.uv_project else {}
    except uv_project.CannotEdit as why:
        raise FlavormanError("managed-environment", f"flavorman cannot change this uv project. {why}") from None


def _modules_in(unpacked: Mapping[str, set[str]]) -> set[str]:
    """Names the top-level modules among the new files. Stray folders that many wheels have are left out."""
    tops = {os.path.relpath(path, site).split(os.sep)[0] for site, files in unpacked.items() for path in files}
    modules = {top.removesuffix(".py") for top in tops}
    return set(filter(str.isidentifier, modules)) - {"test", "tests", "docs", "examples", "_flavorman_preload"}

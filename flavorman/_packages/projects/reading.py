"""Gets the facts about a lock's wheel: from the cache, or by having pip download it."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from flavorman._ground.base import settings, urls, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._packages.apply.installer_run import InstallerFailed, run_installer
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.projects import saved_facts
from flavorman._packages.projects.locked import LockedWheel


class WheelReader:
    def __init__(self, site: str, may_download: bool, display: Display, indexes: Sequence[str]) -> None:
        """`indexes` are the addresses of the project's own. pip takes a wheel's password from the one on its host."""
        self._site, self._may_download, self._display, self._indexes = site, may_download, display, indexes
        self._known: dict[tuple[LockedWheel, bool], Distribution | None] = {}
        self.warnings: list[FallbackWarning] = []

    def facts_of(self, wheel: LockedWheel, is_wanted: bool) -> Distribution | None:
        """One that is not wanted is never downloaded, but what an earlier run has read of it is used."""
        if (wheel, is_wanted) not in self._known:
            facts = saved_facts.load(wheel.sha256) if wheel.sha256 else None
            facts = facts or (self._read(wheel) if is_wanted and self._may_download else None)
            self._known[wheel, is_wanted] = facts and facts.moved_to(self._site)
        return self._known[wheel, is_wanted]

    def _read(self, wheel: LockedWheel) -> Distribution | None:
        try:
            with tempfile.TemporaryDirectory(prefix="flavorman-") as folder:
                path = self._downloaded(wheel, folder) if "://" in wheel.location else wheel.location
                sha256 = sha256_of_file(path)
                if wheel.sha256 not in (None, sha256):
                    raise FlavormanError("unavailable", "Its hash is not the one in the lock.")
                facts = replace(read_wheel(path, os.sep), metadata_path="")
        except (InstallerFailed, FlavormanError, OSError) as error:
            why = words.os_failure(error) if isinstance(error, OSError) else words.redacted(str(error))
            self.warnings.append(FallbackWarning("release-skipped", f"{wheel.file_name} could not be read. {why}"))
            return None
        saved_facts.save(sha256, facts)
        return facts

    def _downloaded(self, wheel: LockedWheel, folder: str) -> str:
        if settings.offline():
            raise FlavormanError("unavailable", "FLAVORMAN_OFFLINE is set.")
        tag = min(wheel.tags, key=str)
        as_there = [f"--platform={tag.platform}", f"--abi={tag.abi}", "--ignore-requires-python", "--only-binary=:all:"]
        as_there += [f"--implementation={tag.interpreter[:2]}", f"--python-version={tag.interpreter[2:]}"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-input", "--progress-bar=raw", *as_there]
        plain = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_REQUIRE_HASHES": "0", "PIP_CONSTRAINT": os.devnull}
        plain["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        if with_passwords := [urls.well_formed(url) for url in self._indexes if "@" in url]:
            plain["PIP_EXTRA_INDEX_URL"] = " ".join([*with_passwords, os.environ.get("PIP_EXTRA_INDEX_URL", "")])
        run_installer([*command, f"--dest={folder}", "--", wheel.location], plain, self._display)
        return os.path.join(folder, os.listdir(folder)[0])

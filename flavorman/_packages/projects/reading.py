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
    """Reads the facts about wheels, each at most once. A wheel that cannot be read adds to `warnings`."""

    def __init__(self, site: str, may_download: bool, display: Display, indexes: Sequence[str]) -> None:
        """Takes the addresses of the project's own indexes in `indexes`.

        pip takes the password for a wheel from the index on the same host.
        """
        self._site, self._may_download, self._display, self._indexes = site, may_download, display, indexes
        self._known: dict[tuple[LockedWheel, bool], Distribution | None] = {}
        self.warnings: list[FallbackWarning] = []

    def facts_of(self, wheel: LockedWheel, needs_reading: bool) -> Distribution | None:
        """Returns a wheel's facts, or None if they are not known.

        Facts that an earlier run has saved are always used. The wheel is downloaded only if `needs_reading` is true.
        """
        key = wheel, needs_reading
        if key not in self._known:
            facts = saved_facts.load(wheel.sha256) if wheel.sha256 else None
            if not facts and needs_reading and self._may_download:
                facts = self._read(wheel)
            self._known[key] = facts.moved_to(self._site) if facts else None
        return self._known[key]

    def _read(self, wheel: LockedWheel) -> Distribution | None:
        try:
            with tempfile.TemporaryDirectory(prefix="flavorman-") as folder:
                path = self._download(wheel, folder) if "://" in wheel.location else wheel.location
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

    def _download(self, wheel: LockedWheel, folder: str) -> str:
        if settings.offline():
            raise FlavormanError("unavailable", "FLAVORMAN_OFFLINE is set.")
        tag = min(wheel.tags, key=str)
        for_its_tag = [
            f"--platform={tag.platform}",
            f"--abi={tag.abi}",
            "--ignore-requires-python",
            "--only-binary=:all:",
        ]
        for_its_tag += [f"--implementation={tag.interpreter[:2]}", f"--python-version={tag.interpreter[2:]}"]
        command = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--no-input",
            "--progress-bar=raw",
            *for_its_tag,
        ]
        variables = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_REQUIRE_HASHES": "0", "PIP_CONSTRAINT": os.devnull}
        variables["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        if with_passwords := [urls.well_formed(url) for url in self._indexes if "@" in url]:
            variables["PIP_EXTRA_INDEX_URL"] = " ".join([*with_passwords, os.environ.get("PIP_EXTRA_INDEX_URL", "")])
        run_installer([*command, f"--dest={folder}", "--", wheel.location], variables, self._display)
        return os.path.join(folder, os.listdir(folder)[0])

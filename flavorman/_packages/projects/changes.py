"""Makes the fix for a project: the pins that would serve every machine, and the edits that put them in its files."""

import os
from collections.abc import Sequence
from pathlib import Path

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.base.stderr import Display
from flavorman._ground.store.transports import uv_workspace
from flavorman._packages.apply import commands, uv_project
from flavorman._packages.apply.installer_run import InstallerFailed, run_installer
from flavorman._packages.apply.signals import one_interruption
from flavorman._packages.apply.uv_lock import credentials_for
from flavorman._packages.apply.uv_markers import platform_marker_for
from flavorman._packages.facts.environment import Environment
from flavorman._packages.families import indexes
from flavorman._packages.model.target import Target
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.projects.given import ProjectInput
from flavorman._packages.projects.resolving import uv_for_projects
from flavorman._packages.public import PackageFix


class ProjectChange:
    """The change that a project's files need."""

    def __init__(
        self,
        project_input: ProjectInput,
        outcomes: Sequence[Outcome],
        environment: Environment,
        targets: Sequence[Target],
    ) -> None:
        """Works out the edits, if the project is uv's. There is one outcome for each platform that needs a change."""
        self._input, self._outcomes, self._environment, self._targets = project_input, outcomes, environment, targets
        self._folder = os.path.dirname(project_input.path or "")
        if project_input.is_uv_project_file:
            root = uv_workspace.root_for(Path(self._folder))
            if os.path.isfile(root / "uv.lock"):
                self._folder = str(root)  # A member of a workspace is locked with the root.
        self.edits: dict[str, str] = {}
        self._why_not = ""
        if project_input.is_uv_project_file and os.path.isfile(os.path.join(self._folder, "pyproject.toml")):
            try:
                self.edits = uv_project.edits_for(self._folder, *outcomes)
            except uv_project.CannotEdit as why:
                self._why_not = f"flavorman cannot edit this project. {why} "

    @property
    def fix(self) -> PackageFix:
        """The change in its public form."""
        pins = self._pins()
        leaving = [name for outcome in self._outcomes for name in _to_be_left_out(outcome)]
        if self.edits:
            lead, lines = "Fix: make this change to the project, and lock it again.", uv_project.differences(self.edits)
        else:
            without = f", and leave out {words.join(dict.fromkeys(leaving))}" if leaving else ""
            lead = f"{self._why_not}Replace your requirements for these packages with the lines below{without}:"
            if self._input.path:
                lead = f"If this file is generated, change its source and generate it again. {lead}"
            lines = [*map(words.redacted, self._index_options()), *pins]
        path = os.path.join(os.path.dirname(self._input.path or ""), os.path.basename(self._input.label))
        arguments = ["check", path, "--fix"]
        command = commands.flavorman_command(arguments, self._environment, self._targets) if self.edits else ""
        return PackageFix(
            uninstall=list(dict.fromkeys(leaving)),
            install=pins,
            preload=False,
            command=command,
            note="\n".join([lead, *lines]),
            _is_flavorman_command=bool(self.edits),
        )

    def _pins(self) -> list[str]:
        """Lists the new requirements. Each gets a platform marker if the machines are of several platforms."""
        has_one_platform = len({(each.host.os, each.host.arch) for each in self._targets}) == 1
        pins = []
        for outcome in self._outcomes:
            target = outcome.targets[0]
            for requirement in outcome.proposal.change.install:
                if has_one_platform:
                    pins.append(requirement)
                else:
                    pins.append(f"{requirement}; {platform_marker_for(target, (), f'=={target.python}').here()}")
        return pins

    def _index_options(self) -> list[str]:
        """Lists the lines that a requirements file needs in order to find the vendors' builds."""
        requirements = [each for outcome in self._outcomes for each in outcome.proposal.change.install]
        sources = filter(None, map(indexes.source_of, requirements))
        if roots := dict.fromkeys(each.root for each in sources if each.has_dependencies_of_its_own):
            return [f"--extra-index-url {root}" for root in roots]
        return [f"--find-links {page}" for page in indexes.pages_for(requirements)]

    def carry_out(self, display: Display) -> list[str]:
        """Edits the files, and locks again if there is a lock. A failure restores all the files.

        Returns a line for each package whose versions in the lock have changed.
        """
        lock, uv = os.path.join(self._folder, "uv.lock"), uv_for_projects()
        if os.path.isfile(lock) and not uv:
            raise FlavormanError(
                "managed-environment",
                "uv is not on PATH, so the lock cannot be brought up to date. Nothing was changed.",
            )
        before, versions_before = {}, _versions_locked_in(self._folder)
        for path in filter(os.path.isfile, [*self.edits, lock]):
            with open(path, "rb") as file:
                before[path] = file.read()
        variables = {"UV_FROZEN": "0", "UV_LOCKED": "0", "NO_COLOR": "1"}
        for outcome in self._outcomes:
            variables |= credentials_for(outcome.proposal.change)
        with one_interruption() as ignore_signals:
            try:
                for path, text in self.edits.items():
                    save_file(path, text)
                if uv and lock in before:
                    run_installer([uv, f"--directory={self._folder}", "lock"], variables, display)
            except BaseException as error:
                ignore_signals()
                for path, data in before.items():
                    save_file(path, data)
                if isinstance(error, InstallerFailed):
                    raise FlavormanError(
                        "install-failed",
                        f"uv cannot lock the project with this change, so it has been put back. {error}",
                    ) from None
                raise
        return [
            f"{name}: {words.join(versions_before[name])} -> {words.join(versions)}"
            for name, versions in _versions_locked_in(self._folder).items()
            if versions_before.get(name, versions) != versions and not wheels.is_nvidia_wheel(name)
        ]


def _versions_locked_in(folder: str) -> dict[str, list[str]]:
    versions: dict[str, list[str]] = {}
    for package in uv_project.read_lock(folder).get("package", []):
        versions.setdefault(package["name"], []).append(package.get("version", ""))
    return versions


def _to_be_left_out(outcome: Outcome) -> list[str]:
    """Names the distributions that the project must stop requiring.

    The NVIDIA wheels of a replaced release go with that release, so they are not listed.
    """
    change, replaces = outcome.proposal.change, bool(outcome.proposal.releases)
    removed = [name for name in change.uninstall if not (replaces and wheels.is_nvidia_wheel(name))]
    return [name for name in (*removed, *change.evict) if name not in outcome.inventory.by_name]

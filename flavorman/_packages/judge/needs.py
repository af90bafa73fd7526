"""Whether the libraries that a package gets are there, are new enough, and are the environment's own."""

import re

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.base import words
from flavorman._ground.base.versions import is_dotted, major, older
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.requirements import Need
from flavorman._packages.families.package import Package
from flavorman._packages.families.torch import is_its_library
from flavorman._packages.judge import files, system_needs
from flavorman._packages.judge.linking import Link, Linking
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.findings import Absent, Effect, Finding, NotSearched, Unsuited
from flavorman._packages.model.target import Target

# How a library's functions are named, where that is not by its stem.
_SYMBOL_STARTS = {"cudart": "cuda", "nvtoolsext": "nvtx"}
_LATEST = "999"


class Needs:
    def __init__(
        self, package: Package, main: Binary, linking: Linking, target: Target, torch: Distribution | None
    ) -> None:
        """`torch` is the one that it works through, if any."""
        self._package, self._main, self._linking, self._target, self._torch = package, main, linking, target, torch
        self._inventory, self._host = package.inventory, target.host
        self._major = major(linking.toolkit) if linking.toolkit else None
        vendors = [link for link in linking.links.values() if registry.is_vendors(link.soname)]
        self._links = [link for link in vendors if link.is_certain or link.path]
        self._doubtful = [link for link in vendors if link not in self._links]

    @property
    def in_use(self) -> list[str]:
        """The files of other distributions that it gets, or would."""
        own = {binary.path for binary in self._package.binaries}
        return [path for link in self._links if (path := link.path or link.installed) and path not in own]

    def findings(self) -> list[Finding]:
        if self._package.name in self._inventory.supplied:  # flavorman's own copies then come first
            return self._of_the_system()
        found = files.about_those_in_use([*self.in_use, *self._parts()], self._major, self._inventory)
        if any(finding.effect is Effect.DAMAGED for finding in found):
            return found
        found += self._absent() + self._of_the_system() + self._outdated() + self._hidden() + self._dropped()
        return found + self._perhaps_absent() + self._of_unknown_versions()

    def unsuited(self) -> dict[str, str]:
        """Returns, by soname, a clause on why the copy that it gets will not do."""
        found = {link.soname: self._why_unsuited(link) for link in self._links}
        return {soname: why for soname, why in found.items() if why}

    def will_do(self, link: Link) -> bool:
        version = self._version(link)
        return not self._why_unsuited(link) and not (version and wheels.dropped(self._host.gpus, link.soname, version))

    def specifier_for(self, soname: str) -> str:
        return f">={floor}" if (floor := self._floor(soname)) else ""

    def _copy(self, link: Link) -> Binary | None:
        return self._linking.binary_at(link.path) or self._linking.binary_at(link.installed)

    def _is_for_its_cuda(self, distribution: str, path: str) -> bool:
        return not self._major or wheels.major_of(distribution, path) in (None, self._major)

    def _parts(self) -> list[str]:
        """Lists what its libraries' wheels have for them to open later."""
        return [
            part.path
            for path in self.in_use
            for owner, library in self._inventory.owners_of(path)
            if self._is_for_its_cuda(owner.name, path)
            for part in owner.binaries
            if libraries.is_opened_later_by(library.name, part.name)
        ]

    def _absent(self) -> list[Finding]:
        absent = [link for link in self._links if not link.path and not self._copy(link)]
        absent = [link for link in absent if not self._is_found_elsewhere(link.soname)]
        if not absent:
            return []
        sonames = tuple(link.soname for link in absent)
        problem = f"It needs {words.join(sonames)}, which the loader does not find."
        if self._lacks_its_dependencies():
            if self._package.name in self._inventory.awaiting_dependencies:
                return []
            effect = Effect.NO_GPU if all(link.is_opened_later for link in absent) else Effect.DAMAGED
            problem += " They come with its dependencies, which are not all installed."
            return [Finding("missing-library", problem, effect, Absent(sonames, come_with_dependencies=True))]
        if not all(wheels.holding(soname, self._major or 0) for soname in sonames):
            owner = registry.owner_of(sonames[0])
            advice = owner.rules.toolkit_fix(self._main.code, list(map(Need, sonames)), self._host) if owner else ""
            problem += f" flavorman knows no wheel for that. {advice}"
        return [Finding("missing-library", problem, Effect.NO_GPU, Absent(sonames))]

    def _perhaps_absent(self) -> list[Finding]:
        links = [link for link in self._doubtful if not self._is_found_elsewhere(link.soname)]
        if not links or self._package.name in self._inventory.awaiting_dependencies:
            return []
        names = words.join(link.soname for link in links)
        problem = f"It names {names}, which the loader does not find. Only running it can tell whether it needs that."
        absent = tuple(link.soname for link in links if not self._copy(link))
        return [Finding("not-tested", problem, Effect.UNTESTED, Absent(absent) if absent else NotSearched())]

    def _of_unknown_versions(self) -> list[Finding]:
        """A copy that a package or torch brings, or that is still to be chosen, is not held to any version."""
        findings = []
        for link in self._links:
            is_the_machines = not self._inventory.owners_of(link.path or link.installed or "")
            is_there = bool(self._copy(link) or self._in_the_profile(link.soname))
            if not is_the_machines or not is_there or self._version(link) or libraries.kind_of(link.soname) == "part":
                continue
            is_of_that_major = wheels.last_before_dropping(link.soname).startswith(
                f"<{libraries.soname_number(link.soname)}."
            )
            may_have_dropped = is_of_that_major and wheels.dropped(self._host.gpus, link.soname, _LATEST)
            if (floor := self._floor(link.soname)) or may_have_dropped:
                wanted = (
                    f"{floor} or later" if floor else f"a release that supports {words.join(may_have_dropped or [])}"
                )
                problem = f"It needs {link.soname} in {wanted}, and the version of the machine's copy cannot be told."
                findings.append(Finding("not-tested", problem, Effect.UNTESTED))
        return findings

    def _in_the_profile(self, soname: str) -> HostLibrary | None:
        listed = self._host.libraries if self._target.name else []
        whole = libraries.record_of(soname)
        is_a_part = bool(whole and whole.kind == "part")  # a profile lists no parts, which come with their whole
        return next(
            (
                each
                for each in listed
                if each.soname == soname or (is_a_part and libraries.is_opened_later_by(each.soname, soname))
            ),
            None,
        )

    def _is_found_elsewhere(self, soname: str) -> bool:
        """Another machine's profile may list it. A torch or a ROCm that is not read yet is taken to bring it."""
        if self._in_the_profile(soname):
            return True
        core, owner = self._inventory.by_name.get("rocm-sdk-core"), registry.owner_of(soname)
        if core and core.is_declared and owner and owner.name == "rocm":
            return True
        torch = self._torch
        return bool(torch and torch.is_declared and torch.cuda and wheels.holding(soname, major(torch.cuda)))

    def _lacks_its_dependencies(self) -> bool:
        """The wheels of a toolkit may all hang on one that is not installed either."""
        distribution, project = self._package.distribution, self._package.project
        if project.extras or distribution.is_among(project.ignores_wheels):
            return False
        required = {each.name for each in self._inventory.required_by(distribution, self._target.markers)}
        return any(map(wheels.is_nvidias, required - self._inventory.by_name.keys()))

    def _of_the_system(self) -> list[Finding]:
        links = [link for link in self._linking.links.values() if not registry.is_vendors(link.soname)]
        unfound = [link.soname for link in links if not link.path and not is_its_library(link.soname)]
        return system_needs.findings(unfound, self._package, self._target)

    def _hidden(self) -> list[Finding]:
        hidden = [link.soname for link in self._links if not link.path and self._copy(link)]
        hidden = [soname for soname in hidden if not self._is_found_elsewhere(soname)]
        problem = f"It does not look in NVIDIA's wheels, which have its {words.join(hidden)}."
        return [Finding("needs-preload", problem, Effect.PARTLY, NotSearched())] if hidden else []

    def _outdated(self) -> list[Finding]:
        findings = []
        for soname, why in self.unsuited().items():
            link = self._linking.links[soname]
            copy, own = self._copy(link) or self._in_the_profile(soname), self._linking.binary_at(link.installed)
            assert copy
            if own and own is not copy and not self._why_unsuited(link._replace(path=own.path)):
                problem = f"The loader takes {copy.path} in place of this environment's own copy, and that {why}."
                findings.append(Finding("library-shadowed", problem, Effect.NO_GPU, NotSearched()))
            else:
                versions = self.specifier_for(soname) if older(self._version(link), self._floor(soname)) else ""
                problem = f"It gets {copy.path}, which {why}."
                findings.append(Finding("missing-library", problem, Effect.NO_GPU, Unsuited(soname, versions)))
        return findings

    def _dropped(self) -> list[Finding]:
        findings: list[Finding] = []
        for link in self._links:
            version, is_told = self._version(link), findings and libraries.kind_of(link.soname) == "part"
            if version and not is_told and (gpus := wheels.dropped(self._host.gpus, link.soname, version)):
                problem = (
                    f"It gets {link.soname} {version}, which has dropped {words.join(gpus)}; some operations fail."
                )
                cause = Unsuited(link.soname, wheels.last_before_dropping(link.soname))
                findings.append(Finding("gpu-architecture", problem, Effect.PARTLY, cause))
        return findings

    def _why_unsuited(self, link: Link) -> str | None:
        copy, version, floor = self._copy(link), self._version(link), self._floor(link.soname)
        if not copy:
            return f"is version {version}, where it needs {floor}" if older(version, floor) else None
        majors = {wheels.major_of(owner.name, copy.path) for owner, _ in self._inventory.owners_of(copy.path)}
        if self._major and majors and not majors & {None, self._major}:
            return f"is for CUDA {majors.pop()}, and not {self._major}"
        if older(version, floor):
            return f"is version {version}, where it needs {floor}"
        if not copy.library:
            return "is damaged"
        lacking = self._lacking_symbols(link, copy)
        return f"lacks {min(lacking).decode(errors='replace')}" if lacking else None

    def _version(self, link: Link) -> str | None:
        copy = self._copy(link) or self._in_the_profile(link.soname)
        if not copy:
            return None
        owners = [owner for owner, _ in self._inventory.owners_of(copy.path) if wheels.is_nvidias(owner.name)]
        suited = [owner for owner in owners if self._is_for_its_cuda(owner.name, copy.path)]
        version = suited[0].version if suited else copy.version
        return version if version and is_dotted(version) else None

    def _floor(self, soname: str) -> str | None:
        """Packages refuse a cuDNN whose minor is below theirs. Few compare the versions of other libraries."""
        if libraries.stem(soname) != "cudnn" and not self._package.project.checks_versions:
            return None
        least = self._package.least_version_of(wheels.holding(soname, self._major or 0))
        return ".".join(least.split(".")[:2]) if least and is_dotted(least) else None

    def _lacking_symbols(self, link: Link, copy: Binary) -> set[bytes]:
        """Returns those of the library's functions that its users call, and that nothing loaded with them defines."""
        if not copy.symbols:
            return set()
        stem, reached = libraries.stem(link.soname), self._linking.reached
        of_the_library = re.compile(f"_*{re.escape(_SYMBOL_STARTS.get(stem, stem))}".encode(), re.IGNORECASE)
        users = [each for each in reached if each.library and link.soname in each.library.needed]
        lacking = {name for user in users for name in filter(of_the_library.match, user.calls)} - copy.defines
        for other in reached:
            if lacking and other.path not in (link.path, link.installed):
                lacking = lacking - other.defines
        return lacking

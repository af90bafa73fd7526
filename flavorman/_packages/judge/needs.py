"""Checks that the libraries which a package would load exist, are new enough, and are the environment's own."""

import re
from functools import lru_cache

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.base import words
from flavorman._ground.base.versions import is_dotted, major, older
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.requirements import Need
from flavorman._packages.families.package import Package
from flavorman._packages.families.torch import is_torch_library
from flavorman._packages.judge import files, system_needs
from flavorman._packages.judge.linking import Link, Linking
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.findings import Absent, Effect, Finding, NotSearched, Unsuited
from flavorman._packages.model.target import Target

# The prefix of a library's function names, where that is not the library's stem.
_SYMBOL_STARTS = {"cudart": "cuda", "nvtoolsext": "nvtx"}
_LATEST = "999"


class Needs:
    """The checks of the libraries that one primary library of a package needs."""

    def __init__(
        self, package: Package, primary: Binary, linking: Linking, target: Target, torch: Distribution | None
    ) -> None:
        """Sorts the vendors' libraries into certain and doubtful ones.

        `torch` is the torch that the package uses, if any.
        """
        self._package, self._primary, self._linking, self._target, self._torch = (
            package,
            primary,
            linking,
            target,
            torch,
        )
        self._inventory, self._host = package.inventory, target.host
        self._major = major(linking.toolkit) if linking.toolkit else None
        vendor_links = [link for link in linking.links.values() if registry.is_vendor_library(link.soname)]
        self._links = [link for link in vendor_links if link.is_certain or link.path]
        self._doubtful = [link for link in vendor_links if link not in self._links]

    @property
    def in_use(self) -> list[str]:
        """The paths of the other distributions' files that the package loads, or would if it found them."""
        own = {binary.path for binary in self._package.binaries}
        return [path for link in self._links if (path := link.path or link.installed) and path not in own]

    def findings(self) -> list[Finding]:
        if self._package.name in self._inventory.supplied:  # The copies in flavorman's cache then come first.
            return self._system_findings()
        found = files.used_file_findings([*self.in_use, *self._sub_libraries()], self._major, self._inventory)
        if any(finding.effect is Effect.DAMAGED for finding in found):
            return found
        found += (
            self._absent_findings()
            + self._system_findings()
            + self._unsuited_findings()
            + self._not_searched_findings()
            + self._dropped_gpu_findings()
        )
        return found + self._perhaps_absent_findings() + self._unknown_version_findings()

    def unsuited(self) -> dict[str, str]:
        """Returns, by soname, a clause on why the copy that the package would load is unsuitable."""
        found = {link.soname: self._why_unsuited(link) for link in self._links}
        return {soname: why for soname, why in found.items() if why}

    def is_suitable(self, link: Link) -> bool:
        """Returns whether a link's copy is suitable, and still supports all the machine's GPUs."""
        version = self._version(link)
        return not self._why_unsuited(link) and not (version and wheels.dropped(self._host.gpus, link.soname, version))

    def specifier_for(self, soname: str) -> str:
        """Returns a specifier of the versions of a library that the package accepts; empty if it accepts any."""
        return f">={floor}" if (floor := self._minimum_version(soname)) else ""

    def _copy(self, link: Link) -> Binary | None:
        """Returns the file that a link resolves to, or else the environment's own copy."""
        return self._linking.binary_at(link.path) or self._linking.binary_at(link.installed)

    def _is_for_its_cuda(self, distribution: str, path: str) -> bool:
        return not self._major or wheels.major_of(distribution, path) in (None, self._major)

    def _sub_libraries(self) -> list[str]:
        """Lists the files that the libraries in use open later from their own wheels."""
        return [
            part.path
            for path in self.in_use
            for owner, library in self._inventory.owners_of(path)
            if self._is_for_its_cuda(owner.name, path)
            for part in owner.binaries
            if libraries.is_opened_later_by(library.name, part.name)
        ]

    def _absent_findings(self) -> list[Finding]:
        absent = [link for link in self._links if not link.path and not self._copy(link)]
        absent = [link for link in absent if not self._is_found_elsewhere(link.soname)]
        if not absent:
            return []
        sonames = tuple(link.soname for link in absent)
        problem = f"It needs {words.join(sonames)}, which cannot be found."
        if self._lacks_its_dependencies():
            if self._package.name in self._inventory.awaiting_dependencies:
                return []
            effect = Effect.NO_GPU if all(link.is_opened_later for link in absent) else Effect.DAMAGED
            problem += " They come with its dependencies, which are not all installed."
            return [Finding("missing-library", problem, effect, Absent(sonames, come_with_dependencies=True))]
        if not all(wheels.wheel_with(soname, self._major or 0) for soname in sonames):
            owner = registry.owner_of(sonames[0])
            advice = owner.rules.toolkit_fix(self._primary.code, list(map(Need, sonames)), self._host) if owner else ""
            problem += f" flavorman knows no pip package that has that. {advice}"
        return [Finding("missing-library", problem, Effect.NO_GPU, Absent(sonames))]

    def _perhaps_absent_findings(self) -> list[Finding]:
        """Returns a finding for the libraries that are not found, and that only the package's strings name."""
        links = [link for link in self._doubtful if not self._is_found_elsewhere(link.soname)]
        if not links or self._package.name in self._inventory.awaiting_dependencies:
            return []
        names = words.join(link.soname for link in links)
        problem = f"It mentions {names}, which cannot be found. Only running it can tell whether it needs that."
        absent = tuple(link.soname for link in links if not self._copy(link))
        return [Finding("not-tested", problem, Effect.UNTESTED, Absent(absent) if absent else NotSearched())]

    def _unknown_version_findings(self) -> list[Finding]:
        """Returns a finding for each of the machine's libraries whose version matters but cannot be told.

        No version is required of a copy that comes with a package or with torch, or that is still to be chosen.
        """
        findings = []
        for link in self._links:
            is_the_machines = not self._inventory.owners_of(link.path or link.installed or "")
            is_there = bool(self._copy(link) or self._in_the_profile(link.soname))
            if not is_the_machines or not is_there or self._version(link) or libraries.kind_of(link.soname) == "part":
                continue
            last_supporting = wheels.last_before_dropping(link.soname)
            is_of_that_major = last_supporting.startswith(f"<{libraries.soname_number(link.soname)}.")
            may_have_dropped = wheels.dropped(self._host.gpus, link.soname, _LATEST) if is_of_that_major else None
            floor = self._minimum_version(link.soname)
            if floor or may_have_dropped:
                wanted = (
                    f"{floor} or later" if floor else f"a release that supports {words.join(may_have_dropped or [])}"
                )
                problem = f"It needs {link.soname} in {wanted}, and the version of the machine's copy is unknown."
                findings.append(Finding("not-tested", problem, Effect.UNTESTED))
        return findings

    def _in_the_profile(self, soname: str) -> HostLibrary | None:
        """Returns the entry for a library in a named machine's profile."""
        listed = self._host.libraries if self._target.name else []
        record = libraries.record_of(soname)
        # A profile lists no sub-libraries, since they come with the library that opens them.
        is_a_part = bool(record and record.kind == "part")
        for library in listed:
            if library.soname == soname or (is_a_part and libraries.is_opened_later_by(library.soname, soname)):
                return library
        return None

    def _is_found_elsewhere(self, soname: str) -> bool:
        """Returns whether a library that was not found can be assumed to be there.

        Another machine's profile may list it, and a torch or a ROCm that has not been read yet is assumed to supply it.
        """
        if self._in_the_profile(soname):
            return True
        core, owner = self._inventory.by_name.get("rocm-sdk-core"), registry.owner_of(soname)
        if core and core.is_declared and owner and owner.name == "rocm":
            return True
        torch = self._torch
        return bool(torch and torch.is_declared and torch.cuda and wheels.wheel_with(soname, major(torch.cuda)))

    def _lacks_its_dependencies(self) -> bool:
        """Returns whether an NVIDIA wheel that the package requires is not installed.

        That wheel need not hold a library itself: all of a toolkit's wheels may come through one that is missing too.
        """
        distribution, project = self._package.distribution, self._package.project
        if project.extras or distribution.is_among(project.ignores_wheels):
            return False
        required = {each.name for each in self._inventory.required_by(distribution, self._target.markers)}
        return any(map(wheels.is_nvidia_wheel, required - self._inventory.by_name.keys()))

    def _system_findings(self) -> list[Finding]:
        links = [link for link in self._linking.links.values() if not registry.is_vendor_library(link.soname)]
        unfound = [link.soname for link in links if not link.path and not is_torch_library(link.soname)]
        return system_needs.findings(unfound, self._package, self._target)

    def _not_searched_findings(self) -> list[Finding]:
        """Returns a finding for the libraries that are installed where the package does not look."""
        hidden = [link.soname for link in self._links if not link.path and self._copy(link)]
        hidden = [soname for soname in hidden if not self._is_found_elsewhere(soname)]
        problem = f"It does not look in the NVIDIA packages that pip installed, which have its {words.join(hidden)}."
        return [Finding("needs-preload", problem, Effect.PARTLY, NotSearched())] if hidden else []

    def _unsuited_findings(self) -> list[Finding]:
        """Returns a finding for each library whose copy is unsuitable."""
        findings = []
        for soname, why in self.unsuited().items():
            link = self._linking.links[soname]
            copy, own = self._copy(link) or self._in_the_profile(soname), self._linking.binary_at(link.installed)
            assert copy
            if own and own is not copy and not self._why_unsuited(link._replace(path=own.path)):
                problem = f"The system loads {copy.path} in place of this environment's own copy, and that {why}."
                findings.append(Finding("library-shadowed", problem, Effect.NO_GPU, NotSearched()))
            else:
                versions = (
                    self.specifier_for(soname) if older(self._version(link), self._minimum_version(soname)) else ""
                )
                problem = f"It gets {copy.path}, which {why}."
                findings.append(Finding("missing-library", problem, Effect.NO_GPU, Unsuited(soname, versions)))
        return findings

    def _dropped_gpu_findings(self) -> list[Finding]:
        """Returns a finding for each library whose version no longer supports one of the GPUs."""
        findings: list[Finding] = []
        for link in self._links:
            version = self._version(link)
            is_already_reported = findings and libraries.kind_of(link.soname) == "part"
            if not version or is_already_reported:
                continue
            if gpus := wheels.dropped(self._host.gpus, link.soname, version):
                problem = (
                    f"It gets {link.soname} {version}, which has dropped {words.join(gpus)}; some operations fail."
                )
                cause = Unsuited(link.soname, wheels.last_before_dropping(link.soname))
                findings.append(Finding("gpu-architecture", problem, Effect.PARTLY, cause))
        return findings

    def _why_unsuited(self, link: Link) -> str | None:
        copy, version, floor = self._copy(link), self._version(link), self._minimum_version(link.soname)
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
        owners = [owner for owner, _ in self._inventory.owners_of(copy.path) if wheels.is_nvidia_wheel(owner.name)]
        suited = [owner for owner in owners if self._is_for_its_cuda(owner.name, copy.path)]
        version = suited[0].version if suited else copy.version
        return version if version and is_dotted(version) else None

    def _minimum_version(self, soname: str) -> str | None:
        """Returns the oldest version of a library that the package accepts, if it checks.

        Packages refuse a cuDNN whose minor version is below their own. Few compare the versions of other libraries.
        """
        if libraries.stem(soname) != "cudnn" and not self._package.project.checks_versions:
            return None
        least = self._package.least_version_of(wheels.wheel_with(soname, self._major or 0))
        return ".".join(least.split(".")[:2]) if least and is_dotted(least) else None

    def _lacking_symbols(self, link: Link, copy: Binary) -> set[bytes]:
        """Returns the library's functions that its users call, and that nothing loaded with them defines."""
        if not copy.symbols:
            return set()
        stem, reached = libraries.stem(link.soname), self._linking.reached
        users = [each for each in reached if each.library and link.soname in each.library.needed]
        lacking = {name for user in users for name in _calls_into(user, stem)} - copy.defines
        for other in reached:
            if lacking and other.path not in (link.path, link.installed):
                lacking = lacking - other.defines
        return lacking


@lru_cache(maxsize=1024)  # torch calls thousands of functions, and the same ones on every machine.
def _calls_into(binary: Binary, stem: str) -> frozenset[bytes]:
    """Returns the functions that a binary calls whose names belong to one of NVIDIA's libraries."""
    own_symbol = re.compile(f"_*{re.escape(_SYMBOL_STARTS.get(stem, stem))}".encode(), re.IGNORECASE)
    return frozenset(filter(own_symbol.match, binary.calls))

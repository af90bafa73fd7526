"""Whether the libraries that a package gets are there, are new enough, and are the environment's own."""

import os

from packaging.requirements import Requirement

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import installed, libraries, wheels
from flavorman._ground.base import recorded, system_libraries, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import is_dotted, major, older
from flavorman._ground.binary import symbols
from flavorman._ground.binary.library import read_library
from flavorman._ground.model.fixes import InstallPackage
from flavorman._ground.model.host import Host
from flavorman._ground.model.requirements import Need
from flavorman._packages import files
from flavorman._packages.change import Change, Effect, Fault
from flavorman._packages.distribution import Binary
from flavorman._packages.linking import Link, Linking
from flavorman._packages.package import Package

# How a library's functions are named, where that is not by its stem.
_SYMBOL_STARTS = {"cudart": "cuda", "nvtoolsext": "nvtx"}


class Needs:
    def __init__(self, package: Package, main: Binary, linking: Linking, host: Host, is_this_machine: bool) -> None:
        self._package, self._main, self._linking, self._host = package, main, linking, host
        self._inventory, self._is_this_machine = package.inventory, is_this_machine
        self._major = major(linking.toolkit) if linking.toolkit else None
        self._preload = Change(preload=(package.name,))
        self._links = [link for link in linking.links.values() if registry.is_vendors(link.soname)]

    @property
    def in_use(self) -> list[str]:
        """The files of other distributions that it gets, or would."""
        paths = [link.path or link.installed for link in self._links]
        return [path for path in paths if path and all(path != binary.path for binary in self._package.binaries)]

    @property
    def wheels_wanted(self) -> list[str]:
        """The names of NVIDIA's wheels that have all its libraries."""
        return [*filter(None, (wheels.holding(link.soname, self._major or 0) for link in self._links))]

    def suits(self, distribution: str, path: str) -> bool:
        """Tells whether a file of one of NVIDIA's wheels is for the package's CUDA."""
        return not self._major or wheels.major_of(distribution, path) in (None, self._major)

    def faults(self) -> list[Fault]:
        unreadable = {path for path in self.in_use if path not in self._linking.libraries}
        found = files.faults_in_use([*self.in_use, *self._parts()], unreadable, self._major, self._inventory)
        if any(fault.effect is Effect.DAMAGED for fault in found):
            return found
        return found + self._absent() + self._of_the_system() + self._outdated() + self._hidden() + self._dropped()

    def unsuited(self) -> dict[str, str]:
        """By soname, a clause on why the copy that it gets will not do."""
        found = {link.soname: self._why_unsuited(link) for link in self._links if self._copy(link)}
        return {soname: why for soname, why in found.items() if why}

    def will_do(self, link: Link) -> bool:
        version = self._version(link)
        return not self._why_unsuited(link) and not (version and wheels.dropped(self._host.gpus, link.soname, version))

    def specifier_for(self, soname: str) -> str:
        return f">={floor}" if (floor := self._floor(soname)) else ""

    def _copy(self, link: Link) -> str | None:
        return link.path or (link.installed if link.installed and recorded.is_file(link.installed) else None)

    def _parts(self) -> list[str]:
        """Lists what its libraries' wheels have for them to open later."""
        return [
            binary.path
            for path in self.in_use
            for owner, _ in self._inventory.owners_of(path)
            if self.suits(owner.name, path)
            for binary in owner.binaries
            if libraries.is_opened_later_by(os.path.basename(path), os.path.basename(binary.path))
        ]

    def _absent(self) -> list[Fault]:
        elsewhere = {each.soname for each in self._host.libraries if not self._is_this_machine}
        absent = [link for link in self._links if not self._copy(link) and link.soname not in elsewhere]
        if not absent:
            return []
        sonames = [link.soname for link in absent]
        problem = f"It needs {words.join(sonames)}, which the loader does not find."
        required = {each.name for each in self._inventory.required_by(self._package.distribution)}
        # The wheels of a toolkit may all hang on one that is not installed either.
        has_them_all = (
            any(map(wheels.is_nvidias, required - self._inventory.by_name.keys())) and not self._package.project.extras
        )
        if has_them_all and not self._package.distribution.is_among(self._package.project.ignores_wheels):
            effect = Effect.NO_GPU if all(link.is_opened_later for link in absent) else Effect.DAMAGED
            problem += " They come with its dependencies, which are not all installed."
            return [Fault("missing-library", problem, effect, Change(install=(self._package.distribution.pin,)))]
        if cure := self._wheels_for(sonames):
            return [Fault("missing-library", problem, Effect.NO_GPU, cure)]
        code = self._package.code_of(self._main)
        owner = registry.owner_of(sonames[0])
        advice = owner.rules.toolkit_fix(code, list(map(Need, sonames)), self._host) if owner else ""
        return [Fault("missing-library", f"{problem} No wheel has all that. {advice}", Effect.NO_GPU, self._preload)]

    def _wheels_for(self, sonames: list[str]) -> Change | None:
        package, cuda = self._package, self._major or 0
        names = [wheels.holding(soname, cuda) for soname in sonames]
        if None in names:
            return None
        if extras := package.extras_for(self._linking.toolkit):
            wanted = [package.distribution.pin.replace(package.name, f"{package.name}[{','.join(extras)}]", 1)]
        else:
            wanted = [*filter(None, (wheels.requirement_for(soname, cuda) for soname in sonames))]
        wanted += wheels.limits_for(self._host.gpus, filter(None, names))
        distribution = package.distribution
        finds_them = distribution.is_among(package.project.preloads_wheels) or (
            extras and not distribution.is_among(package.project.ignores_wheels)
        )
        return Change(install=tuple(dict.fromkeys(wanted)), preload=() if finds_them else (package.name,))

    def _of_the_system(self) -> list[Fault]:
        links = [link for link in self._linking.links.values() if link not in self._links and not link.path]
        # Windows has many libraries, and many places for them, that no list holds.
        knows = self._is_this_machine and self._host.os == "linux"
        absent = [
            link.soname
            for link in links
            if link.soname in self._host.missing_libraries
            or (knows and not self._inventory.copies_of(link.soname) and not system_libraries.is_base(link.soname))
        ]
        advice = " ".join(str(InstallPackage(soname)) for soname in absent)
        problem = f"It needs {words.join(absent)}, which the loader does not find. {advice}"
        return [Fault("missing-library", problem, Effect.NO_GPU)] if absent else []

    def _hidden(self) -> list[Fault]:
        hidden = [link.soname for link in self._links if not link.path and self._copy(link)]
        problem = (
            f"It does not look in NVIDIA's wheels, which have its {words.join(hidden)}. Call "
            f'flavorman.preload("{self._package.name}") before the import, or put them on the loader path.'
        )
        return [Fault("needs-preload", problem, Effect.PARTLY, self._preload)] if hidden else []

    def _outdated(self) -> list[Fault]:
        faults = []
        for soname, why in self.unsuited().items():
            link = self._linking.links[soname]
            own = link.installed and link.installed != link.path and recorded.is_file(link.installed)
            if link.path and own and not self._why_unsuited(link._replace(path=link.installed)):
                problem = f"The loader takes {link.path} in place of this environment's own copy, and that {why}."
                faults.append(Fault("library-shadowed", problem, Effect.NO_GPU, self._preload))
            else:
                problem = f"It gets {self._copy(link)}, which {why}."
                faults.append(Fault("missing-library", problem, Effect.NO_GPU, self._upgrade(link)))
        return faults

    def _upgrade(self, link: Link) -> Change:
        owners = [owner for owner, _ in self._inventory.owners_of(self._copy(link) or "")]
        required = {each.name for each in self._inventory.required_by(self._package.distribution)}
        if not owners or not self.suits(owners[0].name, self._copy(link) or ""):
            return (self._wheels_for([link.soname]) or Change()) | self._preload
        if owners[0].name in required and self._is_refused_by_metadata(owners[0].name, owners[0].version):
            return Change(install=(self._package.distribution.pin,))
        bound = wheels.requirement_for(link.soname, self._major or 0) or owners[0].name
        floor = self._floor(link.soname)
        newer = (
            f"{owners[0].name}>={floor}"
            if older(self._version(link), floor)
            else f"{owners[0].name}>{owners[0].version}"
        )
        limits = wheels.limits_for(self._host.gpus, [owners[0].name])
        return Change(install=(newer, *([bound] if bound != owners[0].name else []), *limits))

    def _is_refused_by_metadata(self, name: str, version: str) -> bool:
        requirements = self._inventory.required_by(self._package.distribution)
        return any(each.name == name and not each.specifier.contains(version, True) for each in requirements)

    def _dropped(self) -> list[Fault]:
        faults = []
        for link in self._links:
            version = self._version(link)
            if version and (gpus := wheels.dropped(self._host.gpus, link.soname, version)):
                name = wheels.holding(link.soname, self._major or 0)
                cure = Change(install=tuple(wheels.limits_for(gpus, [name] if name else [])))
                if not self._inventory.owners_of(self._copy(link) or ""):
                    cure |= self._preload
                problem = (
                    f"It gets {link.soname} {version}, which has dropped {words.join(gpus)}; some operations fail."
                )
                faults.append(Fault("gpu-architecture", problem, Effect.PARTLY, cure))
        return faults

    def _why_unsuited(self, link: Link) -> str | None:
        path = self._copy(link) or ""
        owners = {wheels.major_of(owner.name, path) for owner, _ in self._inventory.owners_of(path)}
        if self._major and owners and not owners & {None, self._major}:
            return f"is for CUDA {owners.pop()}, and not {self._major}"
        version, floor = self._version(link), self._floor(link.soname)
        if older(version, floor):
            return f"is version {version}, where it needs {floor}"
        try:
            lacking = self._lacking_symbols(link, path)
        except FlavormanError:
            return "is damaged"
        return f"lacks {min(lacking).decode(errors='replace')}" if lacking else None

    def _version(self, link: Link) -> str | None:
        path = self._copy(link)
        if not path:
            return None
        owners = [owner for owner, _ in self._inventory.owners_of(path) if wheels.is_nvidias(owner.name)]
        suited = [owner for owner in owners if self.suits(owner.name, path)]
        named = None if suited else installed.name_library(path)
        version = suited[0].version if suited else named and named.version
        return version if version and is_dotted(version) else None

    def _floor(self, soname: str) -> str | None:
        """Packages refuse a cuDNN whose minor is below theirs. Few compare the versions of other libraries."""
        checks_all = self._package.project.checks_versions
        if libraries.stem(soname) != "cudnn" and not checks_all:
            return None
        name = wheels.holding(soname, self._major or 0)
        declared: list[Requirement] = [
            each for part in (self._package.distribution, *self._package.parts) for each in part.requirements
        ]
        for clause in (clause for each in declared if each.name == name for clause in each.specifier):
            if clause.operator in ("==", ">=", "~=") and is_dotted(clause.version):
                return ".".join(clause.version.split(".")[:2])
        return None

    def _lacking_symbols(self, link: Link, path: str) -> set[bytes]:
        """Returns those of the library's functions that its users call, and that nothing loaded with them defines."""
        stem = libraries.stem(link.soname)
        start, reached = _SYMBOL_STARTS.get(stem, stem).encode(), self._linking.libraries
        wanted = {
            name
            for user, library in reached.items()
            if link.soname in library.needed
            for name in self._undefined(user)
            if name.lstrip(b"_").lower().startswith(start)
        }
        wanted = symbols.lacking(wanted, path, reached.get(path) or read_library(path))
        others = [other for other in reached if other != (link.path or path) and other != link.installed]
        for other in sorted(others, key=lambda other: not registry.is_vendors(os.path.basename(other))):
            if wanted and ".dynsym" in reached[other].sections:
                wanted = symbols.lacking(wanted, other, reached[other])
        return wanted

    def _undefined(self, path: str) -> set[bytes]:
        return self._package.inventory.undefined_symbols(path, self._linking.libraries[path])

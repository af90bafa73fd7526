"""Checks that a package which compiles at run time has the CUDA toolkit files that it needs."""

from collections.abc import Iterator

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries
from flavorman._ground.base.versions import is_dotted
from flavorman._packages.families import toolkit_files
from flavorman._packages.families.package import Package
from flavorman._packages.families.toolkit_files import ToolkitFile
from flavorman._packages.model.findings import AbsentWheel, Effect, Finding
from flavorman._packages.model.target import Target


def findings(package: Package, cuda: int | None, target: Target) -> Iterator[Finding]:
    """Yields a finding for each toolkit file that is missing, or may be.

    `cuda` is the CUDA major that the package is built for, or None if it can use any.
    """
    if package.name in package.inventory.awaiting_dependencies:
        return
    needed = toolkit_files.needed_by(package.project, package.version)
    stems = {libraries.stem(name) for primary in package.primary_libraries for name in primary.names}
    named = [file for name, file in toolkit_files.toolkit_files().items() if name in stems and file not in needed]
    for file in (*needed, *named):
        majors = [each for each in file.wheel if cuda is None or each == str(cuda)]
        if (
            not majors
            or any(_is_in_a_wheel(file, each, package) for each in majors)
            or _is_outside_wheels(file, target)
        ):
            continue
        if target.name and any(registry.kind_of(each.soname) == "toolkit" for each in target.host.libraries):
            problem = (
                f"It needs {file.title} to compile, and the machine's profile does not show whether its CUDA toolkit "
                "has that."
            )
            yield Finding("not-tested", problem, Effect.UNTESTED)
            continue
        wanted = AbsentWheel(file.wheel[majors[0]], _wheel_specifier(file, majors[0], package)) if cuda else None
        if file in named:
            problem = (
                f"It mentions {file.title}, which is not installed. Only running it can tell whether it needs that."
            )
            yield Finding("not-tested", problem, Effect.UNTESTED, wanted)
            continue
        effect, fails = (Effect.NO_GPU, "nothing") if file.stops_everything else (Effect.PARTLY, "only some operations")
        source = f"{wanted.name}{wanted.versions}" if wanted else "the CUDA toolkit"
        problem = f"It can compile {fails} without {file.title} from {source}, which is not installed."
        yield Finding("missing-library", problem, effect, wanted)


def _is_in_a_wheel(file: ToolkitFile, major: str, package: Package) -> bool:
    wheel, versions = package.inventory.by_name.get(file.wheel[major]), _wheel_specifier(file, major, package)
    return bool(wheel and (not versions or wheel.is_version_guessed or wheel.is_among(versions)))


def _is_outside_wheels(file: ToolkitFile, target: Target) -> bool:
    """Returns whether an environment variable or an installed toolkit supplies the file."""
    variable, text = file.variable
    is_named = bool(variable) and text in target.variables.get(variable, "")
    return is_named or any(map(target.has_toolkit_file, file.places))


def _wheel_specifier(file: ToolkitFile, major: str, package: Package) -> str:
    """Returns a specifier for the wheel that has the file; empty if any version works."""
    other = package.inventory.by_name.get(file.same_minor_as.get(major, ""))
    if not other or other.is_version_guessed or not is_dotted(other.version):
        return ""
    return f"=={'.'.join(other.version.split('.')[:2])}.*"

"""`flavorman resolve` shows which build a machine would get, and why each other build lost."""

from argparse import Namespace

from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._engines.loader.context import LoadContext, context_for_this_process
from flavorman._engines.loader.forecast import forecast
from flavorman._engines.resolver import explain
from flavorman._engines.resolver.resolution import Override, as_json
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds, why_ranked_lower
from flavorman._ground.base import words
from flavorman._ground.fit.judge import Compatibility
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.host import words_for

_MOST_NAMED = 3


def run(arguments: Namespace) -> int:
    name, flags = engine_and_flags(arguments, arguments.engine)
    context = context_for_this_process(name, flags=flags, host=arguments.host)
    resolution, error = forecast(context)
    if not arguments.json:
        _show_answer(context, resolution.override)
    for warning in resolution.warnings:
        screen.warn(warning.code, warning.message)
    if not arguments.json:
        _show_the_rest(context.ranked_builds, arguments.verbose)
    if error:
        error._details = as_json(resolution)
        raise error
    if arguments.json:
        screen.emit(as_json(resolution))
    return 0


def _show_answer(context: LoadContext, override: Override | None) -> None:
    name, best = context.name, next(iter(context.ranked_builds.ranked), None)
    rows = [("Host", str(context.host))]
    if override and override.library:
        where = f", on {words_for(override._runs_on[1], override._runs_on[0])}" if override._runs_on else ""
        screen.heading(f"{name} custom{where}", "good")
        rows.append(("Override", f"{override.variable} leads to {override.library}"))
        rows.append(("Without it", f"{best.build}, on {_where(best)}" if best else "no build fits"))
    elif override and context.is_this_machine:
        screen.heading(f"{name}: {override.variable} cannot be used", "error")
    elif best:
        screen.heading(f"{name} {best.build}, on {_where(best)}", "good")
        rows.append(("File", f"{best.build.file} ({words.size(best.build.size)})"))
        if runtimes := best.supply.runtimes:
            names = ", ".join(words.short_file_name(runtime.file) for runtime in runtimes)
            rows.append(("Runtimes", f"{names} ({words.size(sum(runtime.size for runtime in runtimes))})"))
        if copies := best.supply.host_copies:
            rows.append(("Host's own", ", ".join(copy.soname for copy in copies)))
    else:
        screen.heading(f"{name}: no build fits", "error")
    if override and not context.is_this_machine:
        rows.append(("Override", f"where {override.variable} is set as it is here, `load` tries {override.path}"))
    screen.fields(rows, indent=2)


def _where(judged: Compatibility) -> str:
    return words_for(judged.devices, judged.accelerator)


def _show_the_rest(ranked_builds: RankedBuilds, verbose: bool) -> None:
    if ranked_builds.ranked[1:]:
        best, *others = ranked_builds.ranked
        screen.heading("\nWould also run")
        by_demerit: dict[str, list[str]] = {}
        for other in others:
            by_demerit.setdefault(why_ranked_lower(other, best, ranked_builds.host), []).append(str(other.build))
        for demerit, builds in by_demerit.items():
            screen.say(f"{_folded(builds, verbose)}: {'each ' * (len(builds) > 1)}{demerit}", "  ", hang=4)

    shown = [
        each
        for each in ranked_builds.rejected
        if verbose or is_for_this_platform(each.requirements, ranked_builds.host)
    ]
    rejections = [(str(judged.build), _worth_showing(judged, ranked_builds, verbose)) for judged in shown]
    rejections += [(str(entry), [explain.needs_upgrade(entry)]) for entry in ranked_builds.manifest.future_builds]
    by_reasons: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for build, incompatibilities in rejections:
        by_reasons.setdefault(
            tuple((incompatibility.code, str(incompatibility)) for incompatibility in incompatibilities), []
        ).append(build)
    if by_reasons:
        screen.heading("\nRejected")
    for reasons, builds in by_reasons.items():
        screen.say(_folded(builds, verbose), "  ")
        for code, message in reasons:
            screen.say(message, f"    [{code}] ", hang=6)
    if folded := len(ranked_builds.rejected) - len(shown):
        print()
        screen.say(f"{words.count(folded, 'build')} for other platforms not shown; -v shows them.")


def _worth_showing(judged: JudgedBuild, ranked_builds: RankedBuilds, verbose: bool) -> list[Incompatibility]:
    """Returns the reasons to show. For a build that the user did not ask for, that one reason is enough."""
    not_asked_for = [
        incompatibility for incompatibility in judged.incompatibilities if incompatibility.code == "version"
    ]
    return not_asked_for if not_asked_for and not verbose else explain.reasons(judged, ranked_builds)


def _folded(builds: list[str], verbose: bool) -> str:
    if verbose or len(builds) <= _MOST_NAMED + 1:
        return ", ".join(builds)
    return f"{', '.join(builds[:_MOST_NAMED])} and {len(builds) - _MOST_NAMED} more"

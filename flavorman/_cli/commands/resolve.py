from argparse import Namespace

from flavorman._base import settings, words
from flavorman._cli import screen
from flavorman._cli.wishes import wishes_of
from flavorman._loader.custom_search import Search
from flavorman._loader.situation import Situation, assess
from flavorman._resolver import explain, fit
from flavorman._resolver.resolution import as_json, resolution_of
from flavorman._resolver.resolve import why_second


def run(arguments: Namespace) -> int:
    name, flags = wishes_of(arguments, arguments.engine)
    situation = assess(name, flags=flags, host=arguments.host)
    resolution = resolution_of(situation.outcome)
    override = _override(situation)
    document = as_json(resolution) | ({"override": override} if override else {})
    if not arguments.json:
        _show_answer(situation, override)
    for warning in resolution.warnings:
        screen.warn(warning.code, warning.message)
    if not arguments.json:
        _show_the_rest(situation, arguments.verbose)
    if not resolution.chosen:
        error = explain.failure(situation.outcome)
        error._details = document
        raise error
    if arguments.json:
        screen.emit(document)
    return 0


def _override(situation: Situation) -> dict[str, str] | None:
    ask = situation.ask
    if ask.override:
        return {"variable": settings.override_variable(ask.name), "path": ask.to_repeat.override or ""}
    hit = not ask.request.flavor and Search(situation.offer.manifest).directly_in(settings.paths("LIBRARY_PATH"))
    return {"variable": "LIBRARY_PATH", "path": hit} if hit else None


def _show_answer(situation: Situation, override: dict[str, str] | None) -> None:
    name, host, ranked = situation.ask.name, situation.host, situation.outcome.ranked
    rows = [("Host", str(host))]
    if ranked:
        best = ranked[0]
        screen.heading(f"{name} {best.build}, on {screen.on_gpus(best.gpus)}", "good")
        rows.append(("File", f"{best.build.file} ({words.size(best.build.size)})"))
        if runtimes := best.supply.runtimes:
            names = ", ".join(words.short_file_name(runtime.file) for runtime in runtimes)
            rows.append(("Runtimes", f"{names} ({words.size(sum(runtime.size for runtime in runtimes))})"))
        if copies := best.supply.host_copies:
            rows.append(("Host's own", ", ".join(copy.soname for copy in copies)))
    else:
        screen.heading(f"{name}: no build fits", "error")
    if override:
        rows.append(
            ("Override", f"{override['variable']} names {override['path']}, which `load` tries in place of this")
        )
    screen.fields(rows, indent=2)


def _show_the_rest(situation: Situation, verbose: bool) -> None:
    outcome, host = situation.outcome, situation.host
    if alternatives := outcome.ranked[1:]:
        screen.heading("\nWould also run")
        screen.fields(((str(v.build), why_second(v, outcome.ranked[0], host)) for v in alternatives), indent=2)
    shown = [v for v in outcome.rejected if verbose or fit.is_for_this_kind_of_machine(v.build, host)]
    by_reasons: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for verdict in shown:
        by_reasons.setdefault(tuple(explain.reasons(verdict, outcome)), []).append(str(verdict.build))
    if by_reasons:
        screen.heading("\nRejected")
    for reasons, builds in by_reasons.items():
        screen.say(", ".join(builds), "  ")
        for code, message in reasons:
            screen.say(message, f"    [{code}] ", hang=6)
    if folded := len(outcome.rejected) - len(shown):
        print()
        screen.say(f"{words.count(folded, 'build')} for other platforms not shown; -v shows them.")

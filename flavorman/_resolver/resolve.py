"""Judges every build, and ranks those that can run."""

from dataclasses import dataclass

from flavorman._base.versions import parts
from flavorman._model.host import Host
from flavorman._model.manifest import Manifest
from flavorman._model.request import Request
from flavorman._resolver import fit
from flavorman._resolver.judge import Judge, Verdict


@dataclass(frozen=True)
class Outcome:
    judge: Judge
    ranked: list[Verdict]  # best first
    rejected: list[Verdict]  # in the manifest's order


def resolve(host: Host, manifest: Manifest, request: Request) -> Outcome:
    judge = Judge(host, manifest, request)
    verdicts = [judge.verdict(build) for build in manifest.builds]
    accepted = [verdict for verdict in verdicts if not verdict.misfits]
    # The sort is stable, reversed too, so the manifest's order breaks ties.
    accepted.sort(key=lambda verdict: merits(verdict, host), reverse=True)
    return Outcome(judge, accepted, [verdict for verdict in verdicts if verdict.misfits])


# Why a build lost, for each of `merits` in turn.
DEMERITS = (
    "runs only because its flavor is forced",
    "covers fewer GPUs",
    "has machine code for fewer GPUs",
    "is an older version",
    "is built with a CUDA newer than the driver's",
    "is built with an older CUDA",
    "uses fewer processor features",
)


def merits(verdict: Verdict, host: Host) -> tuple[object, ...]:
    build = verdict.build
    return (
        not verdict.waived,
        len(verdict.covered),
        sum(code is fit.Code.SASS for code in verdict.code.values()),
        build.version,
        not fit.is_newer_than_driver(build.cuda, host),
        parts(build.cuda) if build.cuda else (),
        len(build.cpu_features),
    )


def why_second(verdict: Verdict, best: Verdict, host: Host) -> str:
    pairs = zip(DEMERITS, merits(verdict, host), merits(best, host), strict=True)
    return next((demerit for demerit, ours, theirs in pairs if ours != theirs), "comes later in the manifest")

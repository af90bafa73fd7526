"""What a helper does for each job. Only the helper imports this."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from flavorman._base import documents, log, recorded, words
from flavorman._base.errors import FlavormanError
from flavorman._base.stderr import Display
from flavorman._binding.bindings import CSource, bindings_for
from flavorman._cold.messages import (
    Answer,
    BindMore,
    Bound,
    Failed,
    Fetch,
    Fetched,
    Load,
    Log,
    Message,
    Order,
    Planned,
    Preload,
    Progressed,
    Show,
    Supplied,
)
from flavorman._loader.attempt import Stage
from flavorman._loader.origins import select
from flavorman._loader.plans import plan_of
from flavorman._loader.request import request_for
from flavorman._loader.situation import assess
from flavorman._loader.trial import spare_for_a_trial
from flavorman._model.options import NO_OPTIONS
from flavorman._store.cache.cache import Cache
from flavorman._store.fetcher import Fetcher


def run(order: Order, send: Callable[[Message], None]) -> Answer | Failed:
    if order.log_level is not None:
        _relay_logs(order.log_level, send)
    report = (lambda *counts: send(Progressed(*counts))) if order.reports_progress else None
    display = Display(lambda text: send(Show(text)), order.terminal, report)
    seen = order.observations
    try:
        if isinstance(order.job, Fetch):
            return _fetch(order.job, display)
        assert seen
        if isinstance(order.job, Preload):
            return _preload(order.job, display, seen)
        return _load(order.job, display, seen) if isinstance(order.job, Load) else _bind_more(order.job, seen)
    except FlavormanError as error:
        return Failed(error._code, error.message, error._details)
    except OSError as error:
        return Failed("system", words.os_failure(error), {})
    except Exception as error:
        import traceback

        log.debug("%s", traceback.format_exc())
        return Failed("system", f"flavorman's helper process failed: {type(error).__name__}: {error}.", {})


def _load(job: Load, display: Display, seen: recorded.Observations) -> Planned:
    documents.handed_over.update(job.documents)
    request = request_for(job.name, job.arguments, job.flags)
    with spare_for_a_trial():
        situation = assess(request, job.registration, job.process, download=job.download)
        selection = select(situation, Stage.TRY, Fetcher(Cache(), display, job.download))
    assert selection.attempt and selection.attempt.tried
    _make_room_for_receipts()
    plan = plan_of(selection)
    seen.drop_repeated_stamps()
    return Planned(plan, seen, selection.attempt.tried.mapped)


def _preload(job: Preload, display: Display, seen: recorded.Observations) -> Supplied:
    from flavorman._packages.environment import environment_of
    from flavorman._packages.preload import preloading_for

    environment = replace(
        environment_of(None), import_folders=job.process.import_folders, prefix=job.process.python_prefix
    )
    preloading = preloading_for(job.package, environment, job.process, Fetcher(Cache(), display, job.download))
    _make_room_for_receipts()
    seen.drop_repeated_stamps()
    return Supplied(preloading, seen)


def _make_room_for_receipts() -> None:
    """The caller keeps its receipt in the cache only if that folder is there."""
    with suppress(OSError, FlavormanError):
        os.makedirs(Cache().part("receipts"), exist_ok=True)


def _fetch(job: Fetch, display: Display) -> Fetched:
    from flavorman._loader import prefetch

    documents.handed_over.update(job.documents)
    situation = assess(request_for(job.name, job.arguments, NO_OPTIONS), job.registration, job.process, job.host)
    fetched = prefetch.wanted_for(situation, Stage.FETCH, Fetcher(Cache(), display))[0]
    assert fetched.path
    return Fetched(fetched.path, [(warning._code, warning.message) for warning in fetched.warnings])


def _bind_more(job: BindMore, seen: recorded.Observations) -> Bound:
    try:
        bound = bindings_for(job.name, CSource(*job.c_source), Cache(), job.declarations).bound
    except (ValueError, OSError) as error:
        raise FlavormanError("bad-setting", f"The declarations given for {job.name} cannot be bound: {error}") from None
    return Bound(bound.tables, bound.signatures, seen)


def _relay_logs(level: int, send: Callable[[Message], None]) -> None:
    import logging

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(Log(record.levelno, record.getMessage()))

    logger = logging.getLogger("flavorman")
    logger.addHandler(Relay())
    logger.setLevel(max(level, 1))  # 0 would mean "as the root logger"
    logger.propagate = False

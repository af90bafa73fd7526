"""Runs a job in the helper, and turns whatever goes wrong into a message. Only the helper imports this."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flavorman._ground.base import log, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.starts.messages import (
    HelperTask,
    JobFailed,
    JobResult,
    Log,
    Message,
    Progressed,
    StandardErrorText,
)
from flavorman._ground.store.cache.cache import Cache


def run(task: HelperTask, send: Callable[[Message], None]) -> JobResult[Any] | JobFailed:
    if task.log_level is not None:
        _relay_logs(task.log_level, send)
    report = (lambda *counts: send(Progressed(*counts))) if task.reports_progress else None
    try:
        done = task.job.run(Display(lambda text: send(StandardErrorText(text)), task.terminal, report))
    except FlavormanError as error:
        return JobFailed(error._code, error.message, error._details)
    except OSError as error:
        return JobFailed("system", words.os_failure(error), {})
    except Exception as error:
        import traceback

        log.debug("%s", traceback.format_exc())
        return JobFailed("system", f"flavorman's helper process failed: {type(error).__name__}: {error}.", {})
    if task.observations:
        with suppress(OSError, FlavormanError):  # the caller keeps its receipt in the cache only if this folder exists
            os.makedirs(Cache().part("receipts"), exist_ok=True)
        task.observations.drop_repeated_stamps()
        done.observations = task.observations
    return done


def _relay_logs(level: int, send: Callable[[Message], None]) -> None:
    import logging

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(Log(record.levelno, record.getMessage()))

    logger = logging.getLogger("flavorman")
    logger.addHandler(Relay())
    logger.setLevel(max(level, 1))  # 0 would mean "as the root logger"
    logger.propagate = False

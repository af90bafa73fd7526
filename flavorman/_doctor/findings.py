"""Defines the doctor's findings, each of which is a problem or a note."""

from typing import Literal, NamedTuple

from flavorman._ground.base.codes import DoctorCode, ErrorCode, WarningCode
from flavorman._ground.model.host import Problem


class DoctorFinding(NamedTuple):
    severity: Literal["problem", "note"]  # a problem makes the command exit 1
    code: str
    message: str  # the message ends with the fix


def problem(code: DoctorCode | ErrorCode | WarningCode, message: str) -> DoctorFinding:
    return DoctorFinding("problem", code, message)


def problem_from(of_the_driver: Problem) -> DoctorFinding:
    return DoctorFinding("problem", of_the_driver.code, of_the_driver.message)


def note(code: DoctorCode | ErrorCode | WarningCode, message: str) -> DoctorFinding:
    return DoctorFinding("note", code, message)

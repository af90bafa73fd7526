"""Reads and validates the single values of a manifest. Each function raises ValueError with the cause."""

import re

from packaging.version import InvalidVersion, Version

from flavorman._ground.base import documents as read
from flavorman._ground.base.paths import inner_path
from flavorman._ground.base.urls import well_formed
from flavorman._ground.model import platforms
from flavorman._ground.model.wheel_names import project_name

ARCHIVE_ENDINGS = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".conda")


def channel(value: object) -> str:
    channel = read.string(value)
    if not re.fullmatch(r"[\w/][^\s]*", channel):
        raise ValueError(f"'{channel}' is not a conda channel such as conda-forge")
    return well_formed(channel)


def package(value: object) -> str:
    its_channel, _, name = read.string(value).rpartition("::")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise ValueError(f"'{name}' is not a package's name, such as xgboost-cpu or conda-forge::llama.cpp")
    return f"{channel(its_channel)}::{name}" if its_channel else project_name(name)


def version(value: object) -> Version:
    text = read.version_text(value)
    try:
        return Version(text)
    except InvalidVersion:
        raise ValueError(f"'{text}' is not a PEP 440 version such as 1.9.1 or 2.0.0b1") from None


def flavor(value: object) -> str:
    flavor = read.lower_string(value)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", flavor):
        raise ValueError(f"'{flavor}' cannot name a flavor; use letters, digits and . _ + -")
    return flavor


def yanked(value: object) -> str | None:
    """Returns the reason why a build was yanked; None if it was not."""
    if isinstance(value, bool):
        return "no reason was given" if value else None
    return read.string(value).rstrip(".")


def platform(value: object) -> str:
    tags = read.lower_string(value)
    platforms.parse(tags)
    return tags


def sha256(value: object) -> str:
    digest = read.lower_string(value).removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError(f"expected 64 hexadecimal digits, found '{digest[:70]}' ({len(digest)} characters)")
    return digest


def function_name(value: object) -> str:
    name = read.string(value)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' is not the name of a C function")
    return name


def path_inside(value: object) -> str:
    path = inner_path(read.string(value))
    if not path:
        raise ValueError("it names no file")
    return path


def file_name(value: object) -> str:
    name = path_inside(value)
    if "/" in name or not name.isprintable():
        raise ValueError(f"'{name}' must be a file's name with no folder; `url` says where it is")
    if not name.lower().endswith(ARCHIVE_ENDINGS):
        raise ValueError(f"'{name}' is not a wheel, zip or tar (gz, xz, bz2) file, or a conda package")
    return name


def url(value: object) -> str:
    url = read.string(value)
    if "://" in url and not url.lower().startswith(("http://", "https://", "file://")):
        raise ValueError(f"'{url}' is not an http, https or file URL, nor a path")
    return well_formed(url)

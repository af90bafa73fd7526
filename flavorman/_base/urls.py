"""URLs as people write them, with credentials that must never be shown."""

import os
import re

_SCHEME = re.compile(r"[A-Za-z][\w+.-]*:/+")
_UNFINISHED_PASSWORD = re.compile(r"[^/@\[]*:(?![0-9]*([/?]|$))[^@]*$")  # after the colon comes no port
_STARTS_A_PLACE = re.compile(r"[\s/\\~.'\"]|\w+:[/\\]|$")


def redact(text: str) -> str:
    """Removes the user, password and query from every URL in the text."""
    text = re.sub(r"(?<=://)\S*@", "", text)
    return re.sub(r"(?<=\S)\?[^\s'\"]+", "?...", text)


def without_credentials(text: str) -> str:
    """Also from a URL that has been taken for a path, and so has lost a slash."""
    return re.sub(r"(https?:/+)[^\s/]*@", r"\1", text)


def redact_url(url: str) -> str:
    """The same for one URL, whose password may then hold anything, spaces included."""
    scheme = match[0] if (match := _SCHEME.match(url)) else ""
    credentials, _, rest = url.removeprefix(scheme).rpartition("@")
    if "?" in credentials or "#" in credentials:  # a password that holds a ?, or a query that holds an @
        return f"{scheme}..."
    return scheme + re.sub(r"(?s)([?#]).+", r"\1...", rest)


def is_web_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def is_url_without_scheme(text: str) -> bool:
    """As in user:password@host/path, which would otherwise pass for a folder, and be shown."""
    has_credentials = re.match(r"(//)?([^/\\:]{2,}:(?!//).*@|[^/\\:]+@[^/\\]*[.:])", text)
    return bool(has_credentials) and not os.path.exists(text)


def split_at_commas(text: str) -> list[str]:
    """Splits a list of URLs and folders, but not at a comma in a URL's password or query."""
    pieces = text.split(",")
    entries = pieces[:1]
    for index, piece in enumerate(pieces[1:], 1):
        if _goes_on(entries[-1], ",".join(pieces[index:])):
            entries[-1] += f",{piece}"
        else:
            entries.append(piece)
    return entries


def _goes_on(entry: str, following: str) -> bool:
    address = entry.partition("://")[2]
    if _UNFINISHED_PASSWORD.match(address):
        return "@" in following
    if address and "/" not in address and re.match("[^/]*@", following):
        return True
    return "?" in address and not _STARTS_A_PLACE.match(following)

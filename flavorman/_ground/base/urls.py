"""Parses URLs as people write them, with any character in their passwords."""

import os
import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
_PORT_AND_END = r"(:[0-9]+)?([/?#]|,(?![^/]*@)|$)"
_HOST_WITH_PORT = re.compile(r"[\w.-]+:[0-9]+([/?#][^@]*)?$")
_ANY_HOST = re.compile(r"[\w.-]+" + _PORT_AND_END)
_CERTAIN_HOST = re.compile(r"(localhost|([\w-]+\.)+[A-Za-z][\w-]*|([0-9]+\.){3}[0-9]+|\[[\w:.]+\])" + _PORT_AND_END)
_STARTS_A_PLACE = re.compile(r"[\s/\\~.'\"]|\w+:[/\\]|$")


def is_web_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def is_url_without_scheme(text: str) -> bool:
    """Returns whether the text looks like user:password@host/path.

    Such text would otherwise be treated as a folder, and be shown with its password.
    """
    has_credentials = re.match(r"(//)?([^/\\:]{2,}:(?!//).*@|[^/\\:]+@[^/\\]*[.:])", text)
    return bool(has_credentials) and not os.path.exists(text)


def well_formed(url: str) -> str:
    """Escapes the characters in a URL's user name and password that a parser would mistake for their end."""
    if not is_web_url(url) or "@" not in url:
        return url
    from urllib.parse import quote

    scheme, _, address = url.partition("://")
    end = _end_of_credentials(address)
    return f"{scheme}://{quote(address[:end], safe=':%', errors='surrogateescape')}{address[end:]}" if end else url


def is_ambiguous(url: str) -> bool:
    """Returns whether a URL's path could also be the end of a password, as in https://host:123/x@example.org."""
    _, _, address = well_formed(url).partition("://")
    host, _, path = address.partition("/")
    return "@" in path.partition("?")[0] and re.search(r"[:@]", host.rpartition("]")[2]) is not None


def without_secrets(url: str) -> str:
    """Returns a URL with no user, password, query or conda token. An ambiguous URL may lose part of its path too."""
    scheme, is_url, address = url.partition("://")
    if not is_url:
        return url
    end = address.rfind("@") if is_ambiguous(url) else _end_of_credentials(address)
    address = re.split("[?#]", address[end + 1 :] if end else address)[0]
    return f"{scheme}://" + re.sub(r"/t/[\w-]{8,}(?=/|$)", "", address)


def split_at_commas(text: str) -> list[str]:
    """Splits a list of URLs and folders, but not at a comma in a URL's password or query."""
    entries = []
    for part in re.split(rf",(?=[\s'\"]*{_SCHEME})", text):
        end = 0
        if start := re.match(rf"[\s'\"]*({_SCHEME}|https?:/|(//)?[^/\\:,@]{{2,}}:(?![/\\]))", part):
            address = part[start.end() :].rstrip(" '\"")
            is_a_folder = re.search(r",\s*(?:[/~.]|\w:)[^,]*@[^@]*$", address) and _CERTAIN_HOST.match(address)
            end = start.end() + (_end_of_credentials(address) if is_a_folder else max(address.rfind("@"), 0))
        first, *others = part[end:].split(",")
        entries.append(part[:end] + first)
        for piece in others:
            if "?" in entries[-1].partition("://")[2] and not _STARTS_A_PLACE.match(piece):
                entries[-1] += f",{piece}"
            else:
                entries.append(piece)
    return entries


def start_of_url(text: str, separator: str) -> int | None:
    """Returns where the first URL starts in a list of paths; None if there is none."""
    with_scheme = re.search(rf"(?<![\w/.+-]){_SCHEME}", text)
    without_scheme = re.search(rf"(?:^|(?<={separator}))[^/\\:;@]{{2,}}:[^/\\~.][^:;]*@[\w.:-]+/", text)
    found = with_scheme or without_scheme
    return found.start() if found else None


def _end_of_credentials(address: str) -> int:
    """Returns the position of the @ before the host, in the text after a scheme; 0 if there are no credentials.

    A password may hold / and @, and so may a path. An address that is valid as written keeps its standard meaning,
    unless a later @ is followed by a host with a port, which no path has.
    """
    at_signs = [position for position, character in enumerate(address) if character == "@"]
    if with_port := [position for position in at_signs if _HOST_WITH_PORT.match(address, position + 1)]:
        return with_port[0]
    authority = re.split("[/?#]", address)[0]
    standard_end = authority.rfind("@")
    if (
        not at_signs
        or _CERTAIN_HOST.match(address, standard_end + 1)
        or (standard_end < 0 and _ANY_HOST.match(address))
    ):
        return max(standard_end, 0)
    with_host = [position for position in at_signs if _CERTAIN_HOST.match(address, position + 1)]
    with_host += [position for position in at_signs if _ANY_HOST.match(address, position + 1)]
    return with_host[0] if with_host else at_signs[-1]

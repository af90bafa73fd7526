"""Removes credentials from text that leaves the program.

Every message, warning, log line, screen and JSON document goes through `redact`, by way of `words.printable`, `log` or
`screen.emit`. So no other code has to redact, unless it truncates a text, which `words.shortened` does safely. Where a
URL can be parsed in two ways, more is hidden than either reading needs.
"""

import re

_IN_A_WORD = r"(?:(?!,\s*\w+://)\S)"  # a word also ends where the next URL of a list starts
_PASSWORD_WITH_SPACES = r"[^\s/@:\[]*:(?![0-9]*(?:[/?#\s,'\")]|[.:;]\s|\.?$))[^\n@]*@"

# A URL that was treated as a path has lost a slash, and the `requests` library prints URLs with no scheme or host.
_URL = re.compile(rf"(\b[A-Za-z][A-Za-z0-9+.-]+://|https?:/|\burl: (?=/))((?:{_PASSWORD_WITH_SPACES})?{_IN_A_WORD}*)")
_CREDENTIALS_WITHOUT_SCHEME = re.compile(r"(?<![\w.%+:-])[\w.%+-]{2,}:[^\s/\\:@][^\s/\\]*@(?=[\w-]+\.[\w.:-]+/)")
_QUERY = re.compile(r"(?s)([?#])(?!sha256=|\.\.\.).+?(?=(#sha256=[0-9a-fA-F]+)?['\")]*[.,:;]?$)")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{8,}")
_LEFT_OUT = "..."


def redact(text: str) -> str:
    """Removes the user, the password, the query and conda's token from every URL in the text."""
    text = _URL.sub(lambda url: url[1] + _public_part(url[2]), text)
    return _CREDENTIALS_WITHOUT_SCHEME.sub("", text)


def _public_part(address: str) -> str:
    credentials, _, rest = address.rpartition("@")
    if "?" in credentials or "#" in credentials:  # a password that holds a ?, or a query that holds an @
        return _LEFT_OUT
    may_have_been_a_path = "/" in credentials or credentials == _LEFT_OUT
    rest = _CONDA_TOKEN.sub(_LEFT_OUT, _QUERY.sub(rf"\1{_LEFT_OUT}", rest, count=1))
    return f"{_LEFT_OUT}@{rest}" if may_have_been_a_path else rest

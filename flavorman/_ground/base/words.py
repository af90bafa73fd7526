"""Builds small pieces of the sentences that flavorman writes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

NEARLY_THE_SAME = 0.8  # a cutoff for `nearest`, for a word that may well be spelled as it was meant


def printable(text: str) -> str:
    """Returns text that is safe to show, with no credentials, and no control codes that could steer a terminal."""
    text = redacted(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def redacted(text: str) -> str:
    """Returns the text with no credentials in its URLs."""
    if "@" not in text and ":/" not in text and "url: " not in text:  # the usual case, which then avoids importing `re`
        return text
    from flavorman._ground.base.redaction import redact

    return redact(text)


def shortened(text: str, length: int) -> str:
    """Redacts and then truncates another program's output.

    A URL that had been cut in its password could no longer be redacted.
    """
    return redacted(text)[:length]


def join(words: "Iterable[object]", last: str = "and") -> str:
    """Joins words as in "a, b and c"."""
    *others, final = [str(word) for word in words] or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def count(number: int, noun: str, plural: str = "") -> str:
    """Returns a number with its noun, in the singular or the plural."""
    if number == 1:
        return f"{number} {noun}"
    return f"{number} {plural or noun + 's'}"


def size(byte_count: float) -> str:
    for unit, scale, digits in (("GB", 1e9, 1), ("MB", 1e6, 0), ("kB", 1e3, 0)):
        if byte_count >= scale:
            return f"{byte_count / scale:.{digits}f} {unit}"
    return f"{byte_count:.0f} B"


def short_file_name(file: str) -> str:
    """Returns the package's name and version from a file's name, without its tags or build string."""
    if file.endswith(".conda"):
        return file.rpartition("-")[0] or file
    return "-".join(file.split("-")[:2]) if file.endswith(".whl") else file


def nearest(word: str, known: "Iterable[str]", cutoff: float = 0.6) -> "str | None":
    """Returns the known word that is most similar to this one; None if none is similar enough."""
    import difflib

    near = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return near[0] if near else None


def suggestion(word: str, known: "Iterable[str]") -> str:
    """Returns a sentence, with a leading space, that offers the nearest known word; an empty string if none is near."""
    near = nearest(word, known)
    return f" Did you mean '{near}'?" if near else ""


def command(arguments: "Iterable[str]") -> str:
    import shlex

    return shlex.join(arguments)


def cause(error: BaseException) -> str:
    """Returns an exception's cause in plain words, without its class or error number."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def os_failure(error: OSError) -> str:
    """Returns a sentence that reports an OSError for which there is no more specific message."""
    return f"{error.filename}: {cause(error)}." if error.filename else f"{cause(error)}."


def capitalised(label: str) -> str:
    """Capitalises a label's leading "the" for the start of a sentence. An engine's name is left as it is."""
    return f"The {label.removeprefix('the ')}" if label.startswith("the ") else label

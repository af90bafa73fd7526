"""Small pieces of the sentences that flavorman writes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

NEARLY_THE_SAME = 0.8  # a likeness for `nearest`, where the word may well be meant as it is


def printable(text: str) -> str:
    """Returns text that is safe to show: it has no credentials, and no control codes to steer a terminal."""
    text = redacted(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def redacted(text: str) -> str:
    if "@" not in text and ":/" not in text and "url: " not in text:  # as in most, which then import no `re`
        return text
    from flavorman._ground.base.redaction import redact

    return redact(text)


def shortened(text: str, length: int) -> str:
    """Cuts another program's words short. A URL that was cut in its password could no longer be redacted."""
    return redacted(text)[:length]


def join(words: "Iterable[object]", last: str = "and") -> str:
    *others, final = [str(word) for word in words] or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def size(byte_count: float) -> str:
    for unit, scale, digits in (("GB", 1e9, 1), ("MB", 1e6, 0), ("kB", 1e3, 0)):
        if byte_count >= scale:
            return f"{byte_count / scale:.{digits}f} {unit}"
    return f"{byte_count:.0f} B"


def short_file_name(file: str) -> str:
    """A package's name and version, without its tags or build."""
    if file.endswith(".conda"):
        return file.rpartition("-")[0] or file
    return "-".join(file.split("-")[:2]) if file.endswith(".whl") else file


def nearest(word: str, known: "Iterable[str]", likeness: float = 0.6) -> "str | None":
    import difflib

    near = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=likeness)
    return near[0] if near else None


def suggestion(word: str, known: "Iterable[str]") -> str:
    """Returns a sentence, with a leading space, that offers the nearest known word; nothing if none is near."""
    near = nearest(word, known)
    return f" Did you mean '{near}'?" if near else ""


def command(arguments: "Iterable[str]") -> str:
    import shlex

    return shlex.join(arguments)


def cause(error: BaseException) -> str:
    """An exception in plain words, without its class or error number."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def os_failure(error: OSError) -> str:
    """Returns a sentence on an error that no more is known of."""
    return f"{error.filename}: {cause(error)}." if error.filename else f"{cause(error)}."


def capitalised(label: str) -> str:
    """Starts a sentence with a label, but leaves an engine's name as it is."""
    return f"The {label.removeprefix('the ')}" if label.startswith("the ") else label

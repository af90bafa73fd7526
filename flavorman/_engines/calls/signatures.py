"""Stores what a C declaration says and cffi's types leave out: the names, and which pointers are `const`.

The binder writes all of an engine's signatures as one text, with a line for each function. A warm start can then read
the text from the receipt without building an object for each function, and a call parses only the line that it needs.
"""

_CONST = "const "


class DeclaredParameter:
    """A parameter as it was declared. `is_const` means that it points to memory that the function only reads."""

    def __init__(self, name: str = "", is_const: bool = False) -> None:
        self.name, self.is_const = name, is_const


class Signature:
    """A function's declared result and parameters. `result` is the type as it was spelt, which may be a typedef."""

    def __init__(self, result: str, parameters: list[DeclaredParameter]) -> None:
        self.result, self.parameters = result, parameters


def signatures_as_text(signatures: dict[str, Signature]) -> str:
    """Serialises signatures, one to a line.

    The keys are the names of functions, or `Struct.member` for a function pointer in a struct.
    """
    lines = []
    for function, signature in signatures.items():
        parameters = [_CONST + each.name if each.is_const else each.name for each in signature.parameters]
        lines.append(",".join([function, signature.result, *parameters]))
    return "\n".join(["", *lines, ""])


def find_signature(text: str, function: str, parameter_count: int) -> Signature:
    """Returns a function's signature. A function that is not in the text is assumed to write through every pointer."""
    _, is_found, rest = text.partition(f"\n{function},")
    if not is_found:
        return Signature("", [DeclaredParameter() for _ in range(parameter_count)])
    result, *parameters = rest.partition("\n")[0].split(",")
    return Signature(
        result, [DeclaredParameter(each.removeprefix(_CONST), each.startswith(_CONST)) for each in parameters]
    )

"""What a function's declaration says and cffi's types leave out: which pointers are `const`, and the names.

The binder writes all of an engine's signatures as one text, with a line for each function. A warm start can then
read it from the receipt without building an object for each, and a call parses only the line that it needs.
"""

_CONST = "const "


class DeclaredParameter:
    """One parameter as it was declared. `is_const` means that it points to memory that the function only reads."""

    def __init__(self, name: str = "", is_const: bool = False) -> None:
        self.name, self.is_const = name, is_const


class Signature:
    """`result` is the result's type as it was spelt, which may be the name of a typedef."""

    def __init__(self, result: str, parameters: list[DeclaredParameter]) -> None:
        self.result, self.parameters = result, parameters


def signatures_as_text(signatures: dict[str, Signature]) -> str:
    """The keys are the names of functions, or `Struct.member` for a pointer to a function in a struct."""
    lines = []
    for function, signature in signatures.items():
        parameters = [_CONST + each.name if each.is_const else each.name for each in signature.parameters]
        lines.append(",".join([function, signature.result, *parameters]))
    return "\n".join(["", *lines, ""])


def find_signature(text: str, function: str, parameter_count: int) -> Signature:
    """Returns a function's signature. One that is not on record is taken to write through every pointer."""
    _, is_found, rest = text.partition(f"\n{function},")
    if not is_found:
        return Signature("", [DeclaredParameter() for _ in range(parameter_count)])
    result, *parameters = rest.partition("\n")[0].split(",")
    return Signature(
        result, [DeclaredParameter(each.removeprefix(_CONST), each.startswith(_CONST)) for each in parameters]
    )

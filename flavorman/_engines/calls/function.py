"""Calls one C function of an engine: converts its arguments, checks its status and collects its outputs."""

import sys

from flavorman._engines.calls.errors import StatusChecker
from flavorman._engines.calls.lengths import Length, length_of, text_at, text_or_data
from flavorman._engines.calls.memory import CallMemory, take_memory
from flavorman._engines.calls.out import OUT
from flavorman._engines.calls.parameters import Parameter, value_at
from flavorman._engines.calls.signatures import Signature, find_signature
from flavorman._engines.calls.statuses import returns_status
from flavorman._engines.hooks.reading import Hooks, hooks_of, own_hooks_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Engine = Any  # the real class cannot be imported, since its module imports this one

_HANDLE_KINDS = ("pointer", "struct", "union")


class Function:
    """A callable wrapper of one C function. The signature is analysed once, so that each call is cheap."""

    def __init__(self, engine: "Engine", function: "Any") -> None:
        ffi, binding = engine.ffi, engine._plan["binding"]
        hooks = hooks_of(binding["hooks"])
        self._engine, self._ffi = engine, ffi
        self.name, key, self._pointer = _look_up(function, engine)
        self._ctype = ctype = ffi.typeof(self._pointer)
        signature = find_signature(binding["signatures"], key, len(ctype.args))

        self._passthrough_types = {int, float, bool, ffi.CData, type(ffi.new("int *"))}
        self._lengths_of_texts = _lengths_of_texts(ctype, signature, ffi)

        self._checker = StatusChecker(engine)
        self._new_status: Any = hooks.new_status
        self._takes_status = bool(hooks.new_status) and ctype.args[-1:] == (ffi.typeof(hooks.status_type),)
        self._returns_status = returns_status(self.name, ctype.result, signature.result, binding, ffi)
        self._may_fail_with_zero = bool(hooks.error)
        self._returns_handle = not self._returns_status and _is_handle(ctype.result)
        self._parameters = self._parameters_of(signature, hooks)

    def _parameters_of(self, signature: Signature, hooks: Hooks) -> list[Parameter]:
        wide_paths = hooks.wide_paths(self.name) if hooks.wide_paths and sys.platform == "win32" else []
        only_read = hooks.inputs_without_const(self.name) if hooks.inputs_without_const else []
        declared_types = list(zip(self._ctype.args, signature.parameters, strict=True))
        written = [each.item for each, declared in declared_types if each.kind == "pointer" and not declared.is_const]
        can_give_a_handle = self._returns_handle or any(each.kind == "pointer" and _is_handle(each) for each in written)
        return [
            Parameter(
                self._ffi,
                ctype,
                label=f"argument {at + 1} of {self.name} ({ctype.cname})",
                is_const=declared.is_const,
                is_only_read=at in only_read,
                is_wide_path=at in wide_paths,
                may_be_kept=can_give_a_handle,
            )
            for at, (ctype, declared) in enumerate(declared_types)
        ]

    def __call__(self, arguments: "tuple[Any, ...]", check: bool) -> "Any":
        parameters = self._parameters
        if len(arguments) != len(parameters):
            arguments = self._with_status(arguments)
        values, outputs, memory = list(arguments), [], None
        for position, parameter in enumerate(parameters):
            value = arguments[position]
            kind = type(value)
            if kind in self._passthrough_types:
                continue
            if kind is str and parameter.takes_text_as_it_is and value.isascii() and "\0" not in value:
                values[position] = value.encode()
                continue
            memory = memory or take_memory()
            if value is OUT:
                values[position] = memory.output(parameter.known_output or parameter.output_shape())
                outputs.append(position)
            else:
                memory.may_be_kept = self._gives_a_handle(arguments)
                values[position] = parameter.converted(value, memory)
        try:
            result = self._pointer(*values)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{self._label_of_refused(values)}: {error}") from None
        if memory:
            memory.check()

        results = []
        if check and self._takes_status:
            self._checker.check(values[-1], self.name)
        if check and self._returns_status:
            if result or self._may_fail_with_zero:
                self._checker.check(result, self.name)
        elif result is not None:
            results.append(self._returned(len(parameters), result, values, result, memory))
        for position in outputs:
            if parameters[position].points_to_a_number:
                results.append(values[position][0])
            else:
                results.append(self._returned(position, value_at(values[position], self._ffi), values, result, memory))
        if memory:
            memory.release()
        if not results:
            return None
        return results[0] if len(results) == 1 else tuple(results)

    def _with_status(self, arguments: "tuple[Any, ...]") -> "tuple[Any, ...]":
        """Supplies a status that was left out, and refuses any other wrong number of arguments."""
        given, expected = len(arguments), len(self._parameters)
        if self._takes_status and given == expected - 1:
            return *arguments, self._new_status(self._engine)
        if given < expected or not self._ctype.ellipsis:
            types = ", ".join(parameter.ctype.cname for parameter in self._parameters)
            raise TypeError(f"{self.name}({types}) takes {expected} arguments, and was given {given}")
        if any(value is OUT for value in arguments[expected:]):
            raise TypeError(f"{self.name} declares no type for its further arguments, so OUT cannot be used for them")
        return arguments

    def _gives_a_handle(self, arguments: "tuple[Any, ...]") -> bool:
        """Returns whether a call with these arguments returns a handle, as its result or through an `OUT`."""
        outputs = [each.ctype for each, value in zip(self._parameters, arguments, strict=False) if value is OUT]
        return self._returns_handle or any(each.kind == "pointer" and _is_handle(each.item) for each in outputs)

    def _returned(
        self, position: int, value: "Any", values: "list[Any]", result: "Any", memory: "CallMemory | None"
    ) -> "Any":
        """Converts the value of one output parameter. The position after the last parameter stands for the result."""
        if position in self._lengths_of_texts:
            return self._text(position, value, values, result)
        if memory and memory.kept and isinstance(value, self._ffi.CData):
            kept = memory.kept
            # The closure keeps the arguments alive as long as the handle.
            return self._ffi.gc(value, lambda handle: kept)
        return value

    def _text(self, position: int, pointer: "Any", values: "list[Any]", result: "Any") -> "str | bytes | None":
        """Reads a `char *` output, using the length that the function reported for it, if there is one."""
        length = self._lengths_of_texts[position]
        if not pointer:
            return None
        is_the_result = length and length.position == len(self._parameters)
        if not length or not (is_the_result or values[length.position]):
            return text_at(pointer, self._ffi)
        number = result if is_the_result else values[length.position][0]
        try:
            return text_or_data(pointer, number, length.is_certain, self._ffi)
        except ValueError as doubt:
            advice = 'Pass your own ffi.new("char **"), or call it through `lib`'
            raise TypeError(f"The text that {self.name} gave cannot be read: {doubt}. {advice}") from None

    def _label_of_refused(self, values: "list[Any]") -> str:
        """Returns the label of the argument that cffi refused, or the function's name if none can be singled out."""
        pairs = zip(self._parameters, values, strict=False)
        return next((parameter.label for parameter, value in pairs if not parameter.accepts(value)), self.name)


def _is_handle(ctype: "Any") -> bool:
    """Returns whether a type is a pointer, struct or union. `char *` does not count, since text is copied."""
    return ctype.kind in _HANDLE_KINDS and ctype.cname != "char *"


def _lengths_of_texts(ctype: "Any", signature: Signature, ffi: "Any") -> "dict[int, Length | None]":
    """Maps the position of each `char *` output to the output that holds its length, if there is one."""
    outputs = [
        (declared.name, each.item if each.kind == "pointer" and not declared.is_const else None)
        for each, declared in zip(ctype.args, signature.parameters, strict=True)
    ]
    outputs.append(("", ctype.result))
    text = ffi.typeof("char *")
    return {at: length_of(at, outputs, ffi) for at, (_, written) in enumerate(outputs) if written is text}


def _look_up(function: "Any", engine: "Engine") -> "tuple[str, str, Any]":
    """Finds a function in the library, or in the engine's tables of function pointers.

    Returns its name, the key of its signature, and its pointer.
    """
    tables_of = own_hooks_of(engine._plan["binding"]["hooks"]).function_tables
    places = {"": engine.lib}
    for table in tables_of(engine) if tables_of else ():
        places[engine.ffi.typeof(table).item.cname.removeprefix("struct ") + "."] = table
    is_named = isinstance(function, str)
    for prefix, place in places.items():
        for name in [function] if is_named else dir(place):
            found = getattr(place, name, None)
            if _is_function(found, engine.ffi) and (is_named or found == function):
                return name, prefix + name, found
    if is_named:
        from flavorman._ground.base import words

        hint = words.suggestion(function, [name for place in places.values() for name in dir(place)])
        raise AttributeError(f"{engine.name} {engine.version} has no function '{function}' bound.{hint}")
    if not _is_function(function, engine.ffi):
        raise TypeError(f"{function!r} is neither the name of a C function nor a pointer to one")
    return "the function", "", function


def _is_function(value: "Any", ffi: "Any") -> bool:
    return isinstance(value, ffi.CData) and ffi.typeof(value).kind == "function" and bool(value)

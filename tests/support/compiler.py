"""Holds the binding of some headers against what gcc makes of them."""

import re
import subprocess
from typing import NamedTuple

import _cffi_backend

from flavorman._engines.binding.compile import compile_c
from flavorman._engines.binding.tables import functions_in, symbols_in

PRELUDE = r"""
int printf(const char *, ...);
#define KIND(x) _Generic((x), float: 'f', double: 'f', long double: 'f', _Bool: 'b', char: 'c', signed char: 'i', \
    short: 'i', int: 'i', long: 'i', long long: 'i', unsigned char: 'u', unsigned short: 'u', unsigned: 'u', \
    unsigned long: 'u', unsigned long long: 'u', default: __builtin_classify_type(x) == 5 ? 'p' : 's')
#define SHAPE(x) printf("%c%d\n", KIND(x), (int) sizeof(__typeof__(((void) 0, (x)))));
#define NUMBER(x) (x) < 0 ? printf("%lld\n", (long long) (x)) : printf("%llu\n", (unsigned long long) (x));
#define BITS(T, field) { static T v; __builtin_memset((void *) &v, 255, sizeof v); v.field = 0; \
    for (unsigned i = 0; i < sizeof v; i++) printf("%02x", ((unsigned char *) &v)[i]); printf("\n"); }
"""


class Comparison(NamedTuple):
    wrong: list[str]
    checks: int
    functions: set[str]  # that are bound
    unbound: dict[str, str]
    constants: set[str]
    laid_out: set[str]


def compare(headers, folder, flags=(), bound=None):
    bound = bound or compile_c("", [str(header) for header in headers], "")
    includes = "".join(f'#include "{header}"\n' for header in headers)
    (folder / "all.c").write_text(includes)
    subprocess.run(["gcc", "-w", *flags, "-fsyntax-only", "-aux-info", "all.txt", "all.c"], cwd=folder, check=True)
    prototypes = _prototypes((folder / "all.txt").read_text())

    ffi, functions = _cffi_backend.FFI("engine", **bound.tables), set(functions_in(bound.tables))
    constants = set(dir(ffi.dlopen(None))) - set(symbols_in(bound.tables))
    laid_out = {name: kind for name in _type_names(ffi) if _has_a_size(ffi, kind := ffi.typeof(name))}
    checks = [(f"NUMBER({name})", str(ffi.integer_const(name))) for name in sorted(constants)]
    checks += [check for name, kind in laid_out.items() for check in _layout(ffi, name, kind)]
    signatures = _signatures(bound.tables)
    for name in sorted(functions):
        checks += _signature(ffi, name, signatures(name), prototypes[name][1])

    body = "\n".join(statement for statement, _ in checks)
    (folder / "ask.c").write_text(f"{includes}{PRELUDE}int main(void) {{\n{body}\n}}")
    subprocess.run(["gcc", "-w", *flags, "ask.c", "-o", "ask"], cwd=folder, check=True)
    answers = subprocess.run([folder / "ask"], check=True, capture_output=True, text=True).stdout.splitlines()
    wrong = [f"{c}: {ours}, gcc has {gccs}" for (c, ours), gccs in zip(checks, answers, strict=True) if ours != gccs]
    read = set(bound.looked_at)
    silent = [
        name for name, (file, _) in prototypes.items() if file in read and name not in {*functions, *bound.unbound}
    ]
    wrong += [f"{name} is left out in silence" for name in silent]
    return Comparison(wrong, len(checks), functions, bound.unbound, constants, set(laid_out))


def _prototypes(listing):
    """By function, its file and its parameters' types."""
    found = {}
    for file, name, rest in re.findall(r"^/\* (.*):\d+:[NO]C \*/ extern .*?(\w+) \((?!\*)(.*)", listing, re.MULTILINE):
        parameters, depth = [""], 0
        for character in rest:
            depth += (character == "(") - (character == ")")
            if depth < 0:
                break
            parameters[-1:] = [parameters[-1], ""] if (character, depth) == (",", 0) else [parameters[-1] + character]
        found[name] = file, [each for each in map(str.strip, parameters) if each not in ("void", "/* ??? */")]
    return found


def _signatures(tables):
    """Gives each function's type a typedef, since there is no library to take the function from."""
    keys = {key[4:]: key[:3] for key in tables.get("_globals", ())[::2] if key[3] == 35}
    ffi = _cffi_backend.FFI("types", **tables | {"_typenames": tuple(b"\0" + keys[n] + n for n in sorted(keys))})
    return lambda name: ffi.typeof(f"{name} *")


def _type_names(ffi):
    typedefs, structs, unions = ffi.list_types()
    names = [*typedefs, *(f"struct {tag}" for tag in structs), *(f"union {tag}" for tag in unions)]
    return [name for name in names if "va_list" not in name and name != "FILE" and _is_no_function(ffi, name)]


def _is_no_function(ffi, name):
    return ffi.typeof(f"{name} *").kind != "function"


def _has_a_size(ffi, kind):
    try:
        return ffi.sizeof(kind) >= 0
    except (ffi.error, ValueError):
        return False


def _shape(ffi, kind):
    if kind.kind in ("pointer", "function", "array"):
        return f"p{ffi.sizeof('void *')}"
    letter = {"char": "c", "_Bool": "b", "float": "f", "double": "f", "long double": "f", "wchar_t": "i"}.get(
        kind.cname
    )
    if kind.kind in ("struct", "union"):
        letter = "s"
    return (letter or "ui"[int(ffi.cast(kind, -1)) < 0]) + str(ffi.sizeof(kind))


def _layout(ffi, name, kind):
    yield f"NUMBER(sizeof({name}))", str(ffi.sizeof(kind))
    yield f"NUMBER(_Alignof({name}))", str(ffi.alignof(kind))
    yield f"SHAPE(*({name} *) 0)", _shape(ffi, kind)
    for field, facts in kind.fields if kind.kind in ("struct", "union") else ():
        if facts.bitsize < 0:
            yield f"NUMBER(__builtin_offsetof({name}, {field}))", str(facts.offset)
            yield f"SHAPE((({name} *) 0)->{field})", _shape(ffi, facts.type)
        else:
            memory = bytearray(b"\xff" * ffi.sizeof(kind))
            setattr(ffi.cast(f"{name} *", ffi.from_buffer(memory)), field, 0)
            yield f"BITS({name}, {field})", memory.hex()


def _signature(ffi, name, kind, parameters):
    values = [f"*(__typeof__({each.replace('__va_list_tag', 'void')}) *) 0" for each in parameters if each != "..."]
    yield f"NUMBER({len(values)}) /* {name} */", str(len(kind.args))
    yield f"NUMBER({int('...' in parameters)}) /* {name} */", str(int(kind.ellipsis))
    call = f"{name}({', '.join(values)})"
    if kind.result.kind == "void":
        yield f"NUMBER(__builtin_types_compatible_p(__typeof__({call}), void))", "1"
    for value, part in [(call, kind.result), *zip(values, kind.args, strict=False)]:
        if part.kind != "void":
            yield f"SHAPE({value}) /* {name} */", _shape(ffi, part)
        if part.kind == "pointer" and part.item.kind in ("primitive", "enum"):
            yield f"SHAPE(*({value})) /* {name} */", _shape(ffi, part.item)

"""Parses C once, into the arguments of cffi's precompiled FFI."""

import ast
import io

import cffi
from cffi.recompiler import Recompiler  # type: ignore[attr-defined,unused-ignore]

from flavorman._binding.tables import Tables


def compile_tables(declarations: str, headers: list[str], extra: str) -> tuple[Tables, list[str]]:
    """Returns the tables, and the declarations that were left out.

    Headers stand in place of the declarations. Raises ValueError, with cffi's words, on C that is wrong.
    """
    left_out: list[str] = []
    try:
        if headers:
            from flavorman._binding.headers import declarations_in

            ffi, left_out = _declare(declarations_in(headers))
        else:
            ffi = cffi.FFI()
            ffi.cdef(declarations, override=True)
        ffi.cdef(extra, override=True)
        return _tables_of(ffi), left_out
    except Exception as error:  # cffi and pycparser have no common base for theirs
        raise ValueError(" ".join(str(error).split()) or type(error).__name__) from None


def _tables_of(ffi: cffi.FFI) -> Tables:
    recompiler = Recompiler(ffi, "engine", target_is_python=True)  # type: ignore[no-untyped-call,unused-ignore]
    recompiler.collect_type_table()
    recompiler.collect_step_tables()
    module = io.StringIO()
    recompiler.write_py_source_to_f(module)
    # Keeping the module's data, and not the module, means that no Python from a cache is ever run.
    call = next(node for node in ast.walk(ast.parse(module.getvalue())) if isinstance(node, ast.Call))
    return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}


def _declare(statements: list[str]) -> tuple[cffi.FFI, list[str]]:
    ffi, left_out = cffi.FFI(), []
    try:
        ffi.cdef("\n".join(statements), override=True)
    except Exception:
        # One declaration that cffi cannot take must not cost the rest.
        ffi = cffi.FFI()
        for statement in statements:
            try:
                ffi.cdef(statement, override=True)
            except Exception as error:
                left_out.append(f"{statement} ({error})")
    return ffi, left_out

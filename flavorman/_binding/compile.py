"""Parses C once, into the arguments of cffi's precompiled FFI."""

import ast
import io
import logging
import warnings
from typing import Any

import cffi
from cffi.recompiler import Recompiler  # type: ignore[attr-defined,unused-ignore]

from flavorman._base.errors import FlavormanError

_log = logging.getLogger("flavorman")


def compile_tables(declarations: str, headers: list[str], extra: str) -> dict[str, Any]:
    """Headers stand in place of the declarations. Raises ValueError, with cffi's words, on C that is wrong."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cffi's remarks on other people's headers
        try:
            ffi = _from_headers(headers) if headers else cffi.FFI()
            for text in (extra,) if headers else (declarations, extra):
                ffi.cdef(text, override=True)
            recompiler = Recompiler(ffi, "engine", target_is_python=True)  # type: ignore[no-untyped-call,unused-ignore]
            recompiler.collect_type_table()
            recompiler.collect_step_tables()
            recompiler.write_py_source_to_f(module := io.StringIO())
        except FlavormanError:
            raise
        except Exception as error:  # cffi and pycparser have no common base for theirs
            raise ValueError(" ".join(str(error).split()) or type(error).__name__) from None
    # Keeping the module's data, and not the module, means that no Python from a cache is ever run.
    call = next(node for node in ast.walk(ast.parse(module.getvalue())) if isinstance(node, ast.Call))
    return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}


def _from_headers(headers: list[str]) -> cffi.FFI:
    from flavorman._binding.headers import declarations_in

    statements = declarations_in(headers)
    try:
        (ffi := cffi.FFI()).cdef("\n".join(statements), override=True)
    except Exception:
        # One declaration that cffi cannot take must not cost the rest.
        ffi = cffi.FFI()
        for statement in statements:
            try:
                ffi.cdef(statement, override=True)
            except Exception as error:
                _log.info("not bound: %s (%s)", statement, error)
    return ffi

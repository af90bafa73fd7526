"""Parses C once, into the arguments of cffi's precompiled FFI."""

import ast
import io
from collections.abc import Sequence
from contextlib import suppress

import cffi
from cffi.recompiler import Recompiler  # type: ignore[attr-defined,unused-ignore]

from flavorman._engines.binding.signatures import SignatureParser
from flavorman._engines.binding.tables import BoundApi, Tables


def compile_c(declarations: str, headers: list[str], extra: str, include_folders: Sequence[str] = ()) -> BoundApi:
    """Compiles the headers, or the declarations if there are no headers, and then the `extra` declarations.

    Raises ValueError, with cffi's message, if the C is invalid.
    """
    parser = SignatureParser(ffi := cffi.FFI())
    try:
        if not headers:
            ffi.cdef(declarations, override=True)
            with suppress(Exception):  # `extra` may need the preprocessor, which is used below
                ffi.cdef(extra, override=True)
                return BoundApi(_tables_of(ffi), parser.signatures(), {}, [], [])

        from flavorman._engines.binding.headers import declare_headers

        ffi = cffi.FFI()
        declared = declare_headers(ffi, headers, extra, "" if headers else declarations, include_folders)
        return BoundApi(_tables_of(ffi), declared.signatures, declared.unbound, declared.doubts, declared.looked_at)
    except Exception as error:  # cffi's and pycparser's errors have no common base class
        raise ValueError(" ".join(str(error).split()) or type(error).__name__) from None


def _tables_of(ffi: cffi.FFI) -> Tables:
    """Has cffi generate its Python module for this FFI, and extracts the tables from that module's source."""
    recompiler = Recompiler(ffi, "engine", target_is_python=True)  # type: ignore[no-untyped-call,unused-ignore]
    recompiler.collect_type_table()
    recompiler.collect_step_tables()
    module = io.StringIO()
    recompiler.write_py_source_to_f(module)
    # Keeping the module's data, and not the module, means that no Python from a cache is ever run.
    call = next(node for node in ast.walk(ast.parse(module.getvalue())) if isinstance(node, ast.Call))
    return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}

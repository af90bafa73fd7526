"""Writes the C APIs of XGBoost, LightGBM and ONNX Runtime into their manifests, as signatures alone.

python ci/c_apis.py [FOLDER]     the makers' headers come from conda-forge, and are kept in FOLDER

`ci/heavy declarations` holds the result against each of these headers with the compiler.
"""

import re
import sys
import tempfile
from pathlib import Path

import cffi
import tomlkit
from pycparser import CParser, c_ast, c_generator

from flavorman._engines.binding.headers import declare_headers
from flavorman._engines.binding.preprocessor import Preprocessor
from flavorman._engines.binding.statements import statements_in
from flavorman._ground.store.archives.selection import MemberFilter
from flavorman._ground.store.archives.unpack import unpack
from flavorman._ground.store.transports import conda

ROOT = Path(__file__).resolve().parent.parent

# Newest first. conda-forge has no XGBoost 3.3, and no ONNX Runtime after 1.26.
XGBOOST = [
    "libxgboost-3.4.1-cpu_hcb71bd3_0.conda",
    "libxgboost-3.2.0-cpu_h2ebb00f_0.conda",
    "libxgboost-3.1.3-cpu_h2ebb00f_0.conda",
    "libxgboost-3.0.5-cpu_h2ebb00f_1.conda",
    "libxgboost-2.1.4-cpu_h97e353d_0.conda",
    "libxgboost-2.0.3-cpu_h7afb2cf_4.conda",
]
LIGHTGBM = [
    "liblightgbm-4.7.0-cpu_hf025404_8.conda",
    "liblightgbm-4.6.0-cpu_hb75cf15_7.conda",
    "liblightgbm-4.5.0-cpu_h155599f_4.conda",
]
ONNXRUNTIME = [
    "onnxruntime-cpp-1.26.0-he83aaa8_200_cuda129.conda",
    "onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda",
    "onnxruntime-cpp-1.22.0-h02d4abe_200_cuda.conda",
    "onnxruntime-cpp-1.20.1-h641f3bf_0_cpu.conda",
    "onnxruntime-cpp-1.16.3-h9322a40_0_cpu.conda",
]
FIRST_API_VERSION = 11  # every release gives the same table for it, so custom builds back to 1.11 are served
LATER_THAN_NOTED = {"OrtCompileApi.ModelCompilationOptions_SetInputModel": "1.25"}  # 1.24.2 does not have it
STANDARD = [
    "size_t",
    "int8_t",
    "int16_t",
    "int32_t",
    "int64_t",
    "uint8_t",
    "uint16_t",
    "uint32_t",
    "uint64_t",
    "bool",
    "wchar_t",
]
ENUM = re.compile(r"(?:typedef )?enum (?:(\w+) )?\{(.*)\} (?:(\w+) )?;")


def header_of(file, name, folder):
    root = Path(folder, file)
    if not root.exists():
        with tempfile.TemporaryDirectory() as scratch:
            unpack(
                conda.download("conda-forge", "linux-64", file, scratch),
                str(root),
                MemberFilter(keep=("*.tpp",), libraries=False),
            )
    return next(root.rglob(name))


class Unnamed(c_ast.NodeVisitor):
    def visit_ParamList(self, node):
        for parameter in node.params:
            inner = getattr(parameter, "type", None)
            while inner is not None and not isinstance(inner, c_ast.TypeDecl):
                inner = inner.type
            if inner is not None:
                inner.declname = None
        self.generic_visit(node)


def signatures(header):
    """Returns each declaration by its name. An enum becomes an int, as the first manifests had it."""
    declare_headers(ffi := cffi.FFI(), [str(header)], "")
    constants, texts = {}, []
    for statement in statements_in(Preprocessor([str(header)]).text):
        if enum := ENUM.fullmatch(statement.text):
            names = re.findall(r"(?:^|,) ([A-Za-z_]\w*)", enum[2])
            constants |= {name: f"#define {name} {ffi._parser._int_constants[name]}" for name in names}
            texts += [f"typedef int {name};" for name in dict.fromkeys(filter(None, (enum[1], enum[3])))]
        elif not statement.text.startswith("static "):
            as_c = re.sub(r"\bconst (Arrow\w+)", r"const struct \1", statement.text)  # LightGBM 4.6 writes C++ there
            texts.append(re.sub(r"\benum ", "", as_c))
    nodes = (
        CParser().parse("".join(f"typedef int {name};" for name in STANDARD) + "\n".join(texts)).ext[len(STANDARD) :]
    )
    found = {}
    for node in nodes:
        Unnamed().visit(node)
        text = re.sub(r"\s*\n\s*\{", " {", c_generator.CGenerator().visit(node)).replace("()", "(void)") + ";"
        if node.name or "{" in text:
            found[f"{node.name or node.type.name}{'{}' if '{' in text else ''}"] = text.removeprefix("extern ")
    return constants | found


def numbers_in(header):
    """Returns the constants that LightGBM defines as macros."""
    found = re.findall(r"^#define (C_API_\w+) +\(([0-9]+)\)", header.read_text(), re.MULTILINE)
    return {name: f"#define {name} {value}" for name, value in found}


def plain(text):
    return re.sub(r"\bconst\b|\s", "", text).replace("bst_ulong", "uint64_t")


def all_versions(engine, files, folder):
    """Saves all that any version has. A build is bound with those that it exports."""
    whole, agreed_in, since = {}, {}, {}
    for file in files:
        header = header_of(file, "c_api.h", folder)
        for name, text in (numbers_in(header) | signatures(header)).items():
            if plain(whole.setdefault(name, text)) == plain(text):
                agreed_in[name] = ".".join(file.split("-")[1].split(".")[:2])
            else:  # older versions take other parameters, and are bound without it
                since[name] = agreed_in[name]
    save(engine, whole.values(), since)


def onnxruntime(folder):
    header = header_of(ONNXRUNTIME[0], "onnxruntime_c_api.h", folder)
    source = header.read_text()
    with tempfile.TemporaryDirectory() as scratch:  # the rest is for authors of execution providers
        alone = Path(scratch, header.name)
        alone.write_text(re.sub(r'#include "onnxruntime_ep_c_api.h"', "", source))
        found = signatures(alone)
        alone.write_text(alone.read_text().replace("#define ORTCHAR_T char", "#define ORTCHAR_T wchar_t"))
        wide = "\n".join(text for name, text in signatures(alone).items() if name.endswith("Api{}"))
    tables = {name[:-2]: members_of(text) for name, text in found.items() if name.endswith("Api{}")}
    since = {
        f"{table}.{member}": version for table in tables for member, version in steps(source, table, tables[table])
    }
    save("onnxruntime", [f"#define ORT_API_VERSION {FIRST_API_VERSION}", *found.values()], since | LATER_THAN_NOTED)
    save_wide_paths(wide)


def members_of(struct):
    return re.findall(r"^ +[^(\n]*\(\*(\w+)\)", struct, re.MULTILINE)


def steps(source, table, members):
    """Yields the first member that each release added, by the header's own notes."""
    position, latest = re.search(rf"struct {table} \{{", source).end(), None
    for member in members:
        stem = member.removeprefix("Release")
        pattern = rf"^ *(?![ */]).*?(\b{member}\b|ORT_CLASS_RELEASE\({stem}\))"
        declared = re.compile(pattern, re.MULTILINE).search(source, position)
        noted = re.findall(r"\\since Version 1\.([0-9]+)", source[position : declared.start()])
        position, minor = declared.end(), int(noted[-1]) if noted else latest or 0
        if latest is not None and minor > max(latest, FIRST_API_VERSION):
            yield member, f"1.{minor}"
        latest = max(latest or 0, minor)


def save(engine, declarations, since=None):
    path = ROOT / "manifests" / f"{engine}.toml"
    document = tomlkit.parse(path.read_text())
    document["api"]["declarations"] = tomlkit.string("\n" + "\n".join(declarations) + "\n", multiline=True)
    if since:
        document["api"]["since"] = since
    path.write_text(re.sub(r"\n+(\[\[build\]\]|\[api.since\])", r"\n\n\1", tomlkit.dumps(document)))


def save_wide_paths(structs):
    lines = ['"""Written by ci/c_apis.py: the parameters that are UTF-16 paths on Windows."""', "", "WIDE_PATHS = {"]
    for name, parameters in dict(re.findall(r"^ +[^(\n]*\(\*(\w+)\)\((.*)\);", structs, re.MULTILINE)).items():
        if places := [place for place, text in enumerate(parameters.split(", ")) if text == "const wchar_t *"]:
            lines.append(f'    "{name}": {places},')
    (ROOT / "flavorman/_engines/shipped/onnxruntime_paths.py").write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as default:
        headers_folder = sys.argv[1] if sys.argv[1:] else default
        all_versions("xgboost", XGBOOST, headers_folder)
        all_versions("lightgbm", LIGHTGBM, headers_folder)
        onnxruntime(headers_folder)

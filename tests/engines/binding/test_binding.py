"""Tests binding an engine's headers and declarations with no compiler."""

import random
import shutil
import time

import pytest
from support.machine import warning

HEADER = b"""\xef\xbb\xbf#pragma once\r
#include <stdint.h>
#include <stdbool.h>
#include "sub/types.h"
#define API __attribute__((visibility("default")))
#define SHIFT 4
#define MASK ((1u << SHIFT) | 0x3L)
#define NEGATIVE (-010)
#define TEXT "no integer; }"
#define TWICE(x) ((x) * 2)
#ifdef __cplusplus
extern "C" {
#endif
static inline int helper(int x) { if (x) { return 1; } return 0; }
typedef struct { char bytes[sizeof(long) - 1]; } Sized;
typedef struct { Sized inner; } Holder;
API int acme_sum(const Pair *pair, Holder *unused);  /* caf\xe9 */
API int acme_sum(const Pair *pair, Holder *unused);
API int acme_promised_only(void);
API unknown_type acme_unreadable(void);
"""
TYPES = b"typedef struct Pair { int32_t a, b; } Pair;\nenum Colour { RED = 1 << 2, GREEN };"
SOURCE = (
    "int acme_sum(const int *pair, void *unused) { return pair[0] + pair[1]; } int acme_secret(void) { return 42; }"
)


@pytest.fixture
def with_headers(shop):
    shop.build(
        source=SOURCE, more={"include/big.h": HEADER, "include/sub/types.h": TYPES}, api={"headers": ["include/big.h"]}
    )


def test_headers_are_bound_whole_with_no_compiler(machine, with_headers):
    names, values = machine.value(
        """
        acme = flavorman.load("acme"); lib = acme.lib
        total = lib.acme_sum(acme.ffi.new("Pair *", [2, 3]), acme.ffi.NULL)
        show([dir(lib), [lib.MASK, lib.NEGATIVE, lib.GREEN, total]])""",
        PATH="",
    )
    assert values == [19, -8, 5, 5]
    assert set(names) == {
        "SHIFT",
        "MASK",
        "NEGATIVE",
        "RED",
        "GREEN",
        "acme_sum",
        "acme_check",
        "acme_error",
        "acme_version",
    }


def has_to_bind(machine, *words):
    return "binding the C API" in machine.run("-v", *words).stderr


def test_a_build_is_bound_once(machine, with_headers):
    assert [has_to_bind(machine, "load", engine) for engine in ("acme==1", "acme>0")] == [True, False]


def test_a_large_build_is_bound_while_it_is_unpacked_and_only_then(machine, shop):
    large = random.Random(0).randbytes(65 << 20) + bytes(300 << 20)
    shop.build(more={"lib/libbig.so": large})
    steps = machine.run("-v", "load", "acme").stderr
    assert steps.count("binding the C API") == 1 and steps.index("binding the C API") < steps.index("unpacked")
    shutil.rmtree(machine.cache)


def test_a_header_that_never_ends_has_a_deadline(machine, shop):
    doubling = "#define A0 1\n" + "".join(f"#define A{n + 1} (A{n} + A{n})\n" for n in range(60))
    header = doubling + "int table[A60];"
    shop.build(more={"include/big.h": header.encode()}, api={"headers": ["include/big.h"]})
    message = machine.error("load", "acme", code="bad-manifest", FLAVORMAN_BIND_TIMEOUT=1, timeout=30)
    assert "more than 1 s" in message and "FLAVORMAN_BIND_TIMEOUT" in message


def test_a_callers_own_declarations(machine, with_headers):
    assert machine.value("""
        more = "int acme_secret(void); int acme_not_there(Pair *);"
        own, plain = flavorman.load("acme", declarations=more), flavorman.load("acme")
        show([own.lib.acme_secret(), own.lib.RED, hasattr(own.lib, "acme_not_there"), hasattr(plain.lib, "acme_secret"),
              own is flavorman.load("acme", declarations=more), own.path == plain.path])
    """) == [42, 4, False, False, True, True]


def test_c_that_is_wrong(machine, shop):
    shop.build()
    assert (
        machine.value("""
        try: flavorman.load("acme", declarations="int oops(")
        except flavorman.FlavormanError as error: show(error.code)""")
        == "bad-setting"
    )
    shop.build(version="2.0", api={"headers": [], "declarations": "int oops("})
    assert "api.declarations" in machine.error("load", "acme", code="bad-manifest")
    assert "api.declarations" in machine.error("manifest", "check", shop.manifest, code="bad-manifest")


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (
            "int acme_secret(const strange_t);",
            "1 function of its headers cannot be called through cffi: acme_secret (the type strange_t",
        ),
        ("EXPORT int acme_secret(void); EXPORT int acme_sum(void); EXPORT int absent(void);", "2 functions of its"),
        ('#include "config.h"\nint acme_secret(void);', "include config.h, which is not there"),
        ("#include <acme/config.h>", "include acme/config.h, which is not there"),
        ("#include <stdio.h>\n#ifndef BUFSIZ\n#define BUFSIZ 512\n#endif", "they test BUFSIZ"),
        ("#if 1 +\n#endif", "an #if that cannot be evaluated"),
        ("#error choose a precision", "#error choose a precision"),
        ("typedef __int128 wide(int); wide acme_secret;", "cannot be called through cffi: acme_secret"),
    ],
)
def test_what_is_not_bound_is_named(machine, shop, header, words):
    shop.build(source=SOURCE, more={"include/big.h": header.encode()}, api={"headers": ["include/big.h"]})
    for _ in range(2):
        assert words in warning(machine.json("load", "acme"), "not-bound")
    assert words in machine.json("manifest", "check", shop.manifest)["unbound"][0]


def test_every_name_on_lib_works(machine, shop, tmp_path):
    header = b'extern "C" { extern int absent; extern const int absent_too; extern int something; }'
    shop.build(source="int something = 3;", more={"include/big.h": header}, api={"headers": ["include/big.h"]})
    script = "lib = flavorman.load('acme').lib; show([lib.something, [n for n in dir(lib) if 'acme' not in n]])"
    assert machine.value(script, FLAVORMAN_CACHE_DIR=tmp_path / 'a"b') == [3, ["something"]]


def test_a_custom_build_is_bound_by_all_that_its_headers_include(machine, shop):
    shop.build(api={"headers": ["include/acme.h"]})
    tree = shop.engine("lib/libacme.so").parent.parent
    (tree / "include").mkdir()
    (tree / "include/acme.h").write_text('#include "config.h"')
    for number in (1, 2):
        (tree / "include/config.h").write_text(f"#define NUMBER {number}")
        time.sleep(0.05)  # a receipt is written only for files that were not changed in this tick
        assert machine.value("show(flavorman.load('acme').lib.NUMBER)", ACME_LIBRARY_PATH=tree) == number

"""Bindings agree with gcc on sizes, offsets, constants and prototypes, or are left out and say so."""

import random
import time

import pytest
from support.compiler import compare

from flavorman._engines.binding.compile import compile_c

INCLUDES = "".join(
    f"#include <{name}.h>\n"
    for name in ("stdint", "stddef", "stdbool", "stdarg", "limits", "time", "float", "sys/types")
)
INTEGERS = [
    *("char", "signed char", "char unsigned", "short", "unsigned short int", "int", "unsigned", "long"),
    *("long unsigned int", "int long long", "int8_t", "uint16_t", "int64_t", "size_t", "off_t", "time_t", "mode_t"),
]
SCALARS = [*INTEGERS, "bool", "float", "double", "long double", "void *", "const char *", "pid_t"]
LITERALS = ["0", "1", "7", "010", "0x7fffffff", "0x80000000", "2147483648", "1u", "3UL", "5ll", "'a'", "'\\xf0'"]
LITERALS += ["INT_MAX", "UINT_MAX", "LONG_MIN", "SIZE_MAX", "UINT64_C(9)", "USHRT_MAX", "INT32_MIN", "sizeof(long)"]
CONDITIONS = [
    *("__BYTE_ORDER == __BIG_ENDIAN", "defined __GLIBC__", "DBL_MANT_DIG == 53", "0 ? 8 / 0 : 1", "L'a' == 97"),
    "ULONG_MAX == 18446744073709551615",
    *("defined(__LP64__)", "defined _WIN32", "UINTPTR_MAX > 0xffffffffu", "__SIZEOF_POINTER__ == 4", "CHAR_MIN < 0"),
    *("defined(__x86_64__) || defined(__aarch64__)", "ULONG_MAX == 0xffffffffUL", "__GNUC__ >= 4", "defined __linux__"),
    *("__STDC_VERSION__ >= 199901L", "__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__", "__has_attribute(packed)", "-1 > 0u"),
    *('__has_include("absent.h")', "__has_include(<stdint.h>)", "defined(bool)", "INT_MAX == 32767"),
]
AROUND_A_STRUCT = [
    *["typedef {k} {{ {f} }} {n};"] * 6,
    "typedef {k} {n}_tag {{ {f} }} {n}, *{n}_pointer;",
    "typedef {k} __attribute__((packed)) {{ {f} }} {n};",
    "typedef {k} {{ {f} }} __attribute__((__packed__)) {n};",
    "typedef {k} {{ {f} }} {n} __attribute__((packed));",
    "typedef {k} {{ {f} }} __attribute__((aligned(32))) {n};",
    "#pragma pack(push, 1)\ntypedef {k} {{ {f} }} {n};\n#pragma pack(pop)",
    "#pragma pack(push, mine, 2)\n#pragma pack(push, 1)\n#pragma pack(pop)\n"
    "typedef {k} {{ {f} }} {n};\n#pragma pack(pop, mine)",
    "#pragma pack(8)\ntypedef {k} {{ {f} }} {n};\n#pragma pack()",
    '_Pragma("pack(push, 1)") typedef {k} {{ {f} }} {n}; _Pragma("pack(pop)")',
]


class Header:
    def __init__(self, seed):
        self.random, self.types, self.constants = random.Random(seed), [], []
        makers = [self.macro, self.macro, self.enum, self.typedef, self.struct, self.struct, self.function]
        self.text = INCLUDES + "\n".join(self.random.choice(makers)(f"n{number}") for number in range(150))

    def pick(self, *pools):
        return self.random.choice(self.random.choice([pool for pool in pools if pool]))

    def expression(self, depth=2):
        if not depth:
            return self.pick(LITERALS, LITERALS, self.constants)
        a, b, c = (self.expression(self.random.randrange(depth)) for _ in range(3))
        sign = self.pick("+-*&|^<>", ["==", "&&", "||", ">="])
        shapes = [f"({a} {sign} {b})", f"{a} {sign} {b}", f"({self.pick('-~!')} {a})", f"(({self.pick(INTEGERS)}) {a})"]
        return self.pick(shapes, [f"(({a}) << 3)", f"(({a}) >> 2)", f"({a} / 7)", f"({a} % -3)", f"({a} ? {b} : {c})"])

    def macro(self, name):
        shapes = ["#define {} {}"] * 4 + [f"static const {self.pick(INTEGERS)} {{}} = {{}};"]
        text = self.pick(shapes).format(name, self.expression())
        self.constants += [name] * text.startswith("#")
        return text

    def enum(self, name):
        self.types.append(name)
        value = self.pick([f"(short) ({self.expression()})", "0x80000000", "1 << 31", "~0u - 1", "1ULL << 40", "'x'"])
        packed = self.pick([""] * 7 + ["__attribute__((packed))"])
        return f"typedef enum {packed} {{ {name}_a, {name}_b = {value}, {name}_c }} {name};"

    def typedef(self, name):
        one, other = self.pick(SCALARS), self.pick(SCALARS)
        self.types.append(name)
        shapes = [f"#if {self.pick(CONDITIONS)}\ntypedef {one} {name};\n#else\ntypedef {other} {name};\n#endif"] * 6
        shapes += [f"typedef int {name} __attribute__(({each}));" for each in ("mode(DI)", "vector_size(16)")]
        return self.pick([*shapes, f"typedef {one} (*{name})({other});"])

    def field(self, name):
        kind = self.pick(SCALARS, SCALARS, self.types)
        shapes = [
            f"{kind} {name}[sizeof({self.pick(SCALARS, self.types)}) % 3 + 1];",
            f"{self.pick(['int', 'unsigned', 'uint64_t', 'unsigned short'])} {name} : {self.random.randint(1, 15)};",
            f"union {{ char {name}_c; {kind} {name}; }};",
            f"struct {{ char c; {kind} k; }} {name};",
            f"{self.pick(SCALARS, self.types)} *{name};",
        ]
        rare = [f"int {name} __attribute__(({each}));" for each in ("aligned(16)", "packed")]
        return self.pick([f"{kind} {name};"] * 30 + shapes * 3 + rare + [f"_Alignas(8) char {name};"])

    def struct(self, name):
        fields = " ".join(self.field(f"f{number}") for number in range(self.random.randint(1, 5)))
        self.types.append(name)
        return self.pick(AROUND_A_STRUCT).format(k=self.pick(["struct"] * 4 + ["union"]), f=fields, n=name)

    def function(self, name):
        def kind():
            return self.pick(SCALARS, SCALARS, self.types) + self.pick(["", "", " *"])

        parameters = ", ".join([kind() for _ in range(self.random.randint(1, 3))] + self.pick([[]] * 5 + [["..."]]))
        ending = self.pick([""] * 12 + [' __asm__("other")', " __attribute__((deprecated, nonnull))"])
        return (
            f"{self.pick([kind(), 'void'])} {name}({self.pick([parameters] * 8 + ['void', 'int, va_list'])}){ending};"
        )


@pytest.mark.parametrize("seed", range(12))
def test_generated_headers(tmp_path, seed):
    header = Header(seed)
    (tmp_path / "made.h").write_text(header.text)
    found = compare([tmp_path / "made.h"], tmp_path)
    assert found.wrong == []
    assert found.constants >= set(header.constants) and len(found.functions) > len(found.unbound)
    assert len(found.laid_out) > len(header.types) / 2


KNOWN = """
#define ALL (~0u)
#define NPOS (-1U)
#define SUM 1 + 2
#define PRODUCT (SUM * 3)
#define TOO_FAR (1 << 32)
#define FRACTION 1.5
typedef struct __attribute__((packed)) { char tag; int value; } Packed;
typedef struct { char tag; int value __attribute__((aligned(16))); } Aligned;
typedef struct { Aligned inner; } Holder;
typedef struct { char bytes[sizeof(Packed) - 1]; } Sized;
typedef union { int i; float f; } Either;
static const size_t SIZE = sizeof(Sized);
static const double HALF = 0.5;
[[nodiscard]] off_t seek(time_t, Packed *, Aligned *, Holder *);
int takes_a_union(Either);
int takes_a_holder(Holder);
int renamed(void) __asm__("other");
#define LENGTH 1
#pragma push_macro("LENGTH")
#undef LENGTH
#define LENGTH 9
#pragma pop_macro("LENGTH")
#pragma pack(push, 0x1)
#ifdef ABSENT
#elifndef ABSENT
typedef struct { char bytes[LENGTH]; long value; } Tight;
#endif
#pragma pack(pop)
struct inner { int value; };
struct outer { char tag; struct __attribute__((packed)) inner field; long last; };
"""


def test_what_is_bound_and_what_is_left_out(tmp_path):
    (tmp_path / "known.h").write_text(INCLUDES + KNOWN)
    found = compare([tmp_path / "known.h"], tmp_path)
    assert (found.wrong, found.functions) == ([], {"seek"})
    assert found.constants == {"ALL", "NPOS", "SUM", "PRODUCT", "SIZE", "LENGTH"}
    assert found.laid_out == {"Packed", "Sized", "Either", "Tight", "struct inner", "off_t", "time_t"}
    assert found.unbound == {
        "takes_a_union": "cffi cannot pass Either by value",
        "takes_a_holder": "cffi cannot pass Holder by value",
        "renamed": "cffi cannot follow its `asm`",
    }


def test_the_comparison_can_fail(tmp_path):
    header = tmp_path / "a.h"
    header.write_text("#define N 1\nstruct s { char c; short v; }; int f(int);")
    stale = compile_c("", [str(header)], "")
    header.write_text("#define N 2\nstruct s { char c; int v; }; long f(unsigned); int g(void);")
    assert len(compare([header], tmp_path, bound=stale).wrong) == 9


@pytest.mark.parametrize(
    "line",
    [
        "typedef struct s{n} t{n}; int f{n}(t{n} *, int); int g{n}(unknown_t x);",
        "#define E{next} (E{n} + 1)",
        "#define E{next} (E{n} | E{n})",
        "#define E{next} E{n}",
    ],
)
def test_time_is_linear_in_the_header(tmp_path, line):
    def seconds(lines):
        text = "\n".join(line.format(n=number, next=number + 1) for number in range(lines))
        (tmp_path / "long.h").write_text(f"#define E0 1\n{text}\n")
        started = time.process_time()
        bound = compile_c("", [str(tmp_path / "long.h")], "")
        assert len(bound.tables["_globals"]) == 2 * (lines + 1)
        return time.process_time() - started

    assert seconds(2000) < 20 * seconds(200)

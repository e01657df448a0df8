"""Random snippets must give the same bits in JITStager as under the system's C compiler.

The generator writes only what both define. Where C leaves a result undefined and docs/snippets.md
does not (division, shift counts, casts of reals), the generated text guards the operation.

JITSTAGER_SNIPPET_SEEDS=100-199 (or one number) runs other seeds. Each seed gives every strategy a
snippet of its own, as each strategy needs its own compilation anyway.
"""

import ctypes
import os
import random
import subprocess
from pathlib import Path

import jitstager as js
import numpy as np
import pytest

STRATEGIES = ["auto", "fused", "sparse", "dense", "clustered", "two-pass"]
BOUNDS = [int(n) for n in os.environ.get("JITSTAGER_SNIPPET_SEEDS", "0").split("-")]
SEEDS = range(BOUNDS[0], BOUNDS[-1] + 1)
ROWS = 1003  # Not a multiple of the kernel's tile, so that its scalar tail runs too.

INTEGERS = {f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
REALS = {"float": "float32", "double": "float64"}
DTYPES = INTEGERS | REALS | {"bool": "uint8"}
COLUMNS = {dtype: c_type for c_type, dtype in (INTEGERS | REALS).items()}

INTEGER_CONSTANTS = (
    "0 1 2 3 7 -1 -5 100 255 65535 2147483647 5u 4294967295u 3l -9l 5000000000 7ul 11ll 'a' "
    "0x80000000 9223372036854775807 0xffffffffffffffff"
).split()
REAL_CONSTANTS = "0.5 -1.0 0.1 3.0 -0.0 1e-310 1e300 0.1f 2.0f -7.25f 1e30f 0x1p53".split()

# In a template, {i} is any integer expression, {r} any real one, and {n} either. {j} and {s} are
# an integer and a real without subexpressions, for macros that repeat their argument. {I} and {R}
# are an integer type and a real one.
CONDITIONS = [
    *(f"{{n}} {operator} {{n}}" for operator in ("<", "<=", ">", ">=", "==", "!=", "&&", "||")),
    *(f"{{i}} {operator} {{i}}" for operator in ("<", ">=")),
    *(f"{test}({{r}}) != 0" for test in ("isnan", "isinf", "isfinite", "isnormal")),
    "!{n}",
    "(bool){n}",
]
INTEGER_FORMS = [
    *(f"{{i}} {operator} {{i}}" for operator in "++--**&|^"),
    *(f"{{i}} {operator} ({{i}} & 31)" for operator in ("<<", ">>")),
    *(f"({u}int64_t){{i}} {operator} ({{i}} & 63)" for u in ("", "u") for operator in ("<<", ">>")),
    *(f"{{i}} {operator} DIVISOR({{j}})" for operator in "/%"),
    *(f"abs(({c_type}){{i}})" for c_type in ("int8_t", "uint16_t", "int", "unsigned")),
    "labs({i})",
    "llabs({i})",
    "-{i}",
    "~{i}",
    "({I}){i}",
    "{c}",
    "{c} ? {i} : {i}",
    "(int)within({r}, 2e9)",
    "(int8_t)within({r}, 127)",
    "(uint64_t)fabs(within({r}, 1.8e19))",
    "lround(within({r}, 9e18))",
    "llrint(within({r}, 9e18))",
    "table[{i} & 7]",
    # These show an operand's type, which small values would often hide.
    "{i} * 2147483647",
    "{i} - 4000000000u",
    "sizeof({n})",
]
REAL_FORMS = [
    *(f"{{r}} {operator} {{n}}" for operator in "+-*/"),
    *(f"{{n}} {operator} {{r}}" for operator in "+-*/"),
    *(
        f"{name}{suffix}({{n}})"
        for name in ("sqrt", "floor", "ceil", "trunc", "round", "rint")
        for suffix in ("", "f")
    ),
    *(f"{name}({{r}}, {{n}})" for name in ("fmod", "fmodf", "remainder", "fdim", "nextafter")),
    # C lets these two return either zero for 0.0 and -0.0. The addition makes both 0.0.
    *(f"{name}({{r}}, {{r}}) + 0.0f" for name in ("fmin", "fmax", "fminf", "fmaxf")),
    "{r} * {r} + {r}",
    "fma({r}, {r}, {r})",
    "fmaf({r}, {r}, {r})",
    "fabs({r})",
    "fabsf((float){r})",
    "logb({r})",
    "ldexp({r}, (int8_t){i})",
    "copysign({r}, NUMBER({s}))",
    "-{r}",
    "({R}){n}",
    "({R}){i}",
    "{c} ? {r} : {n}",
]

GUARDS = """
#define DIVISOR(n) ((n) == 0 || (n) == -1 ? 3 : (n))
#define NUMBER(x) ((x) == (x) ? (x) : 1)
static double within(double x, double limit) { return fabs(x) < limit ? x : 1.5; }
static const short table[8] = {3, -1, 400, 0, -32768, 17, 32767, 2};
"""

# What the system's compiler needs in order to read a snippet as plain C.
PLAIN_C = f"""
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#define FILTER static
#define FIELD static
#define PARAM static
typedef struct {{ int64_t id; {" ".join(f"{t} {name};" for name, t in COLUMNS.items())} }} record;
"""


class Snippet:
    """A random snippet: its `text`, and the type and text of each role in `functions`."""

    def __init__(self, rng, field_count):
        self.rng = rng
        self.variables = {}  # What an expression may read here, with its C type.
        self.helpers = {}
        self.functions = {}
        self.settings = {}  # Values for the PARAMs, which replace their defaults at launch.
        self.text = GUARDS
        for k in range(4):
            c_type = rng.choice(list(INTEGERS | REALS))
            self.text += f"PARAM {c_type} p{k} = 1;\n"
            self.variables[f"p{k}"] = c_type
            self.settings[f"p{k}"] = rng.randrange(100) + (0.25 if c_type in REALS else 0)
        parameters = self.variables
        for k in range(3):
            result, a, b = rng.choices(list(DTYPES), k=3)
            self.variables = parameters | {"a": a, "b": b}
            self.text += f"static {result} h{k}({a} a, {b} b) {{\n{self.body(result)}}}\n"
            self.helpers[f"h{k}"] = result, a, b
        self.variables = parameters | {f"r.{name}": c_type for name, c_type in COLUMNS.items()}
        for k in range(field_count):
            result = rng.choice([*DTYPES, "int64_t", "int64_t", "double", "double"])
            self.add_role("FIELD", result, f"field{k}", self.body(result))
        # Whatever the random conditions say, each filter keeps some records and drops others.
        for k, modulus in enumerate((3, 5)):
            condition = self.expand("{c}", 3)
            body = f"  return r.id % {modulus} == 0 || (r.id % 7 != 0 && {condition});\n"
            self.add_role("FILTER", "bool", f"filter{k}", body)

    def add_role(self, role, result, name, body):
        text = f"{role} {result} {name}(record r) {{\n{body}}}\n"
        self.functions[name] = result, text
        self.text += text

    def expand(self, template, depth):
        """Replaces each placeholder of a template by a random expression or type."""
        first, *rest = template.split("{")
        return first + "".join(self.draw(part[0], depth) + part[2:] for part in rest)

    def draw(self, kind, depth):
        rng = self.rng
        if kind in "IR":
            return rng.choice(list(INTEGERS if kind == "I" else REALS))
        if kind == "c":
            return f"({self.expand(rng.choice(CONDITIONS), depth - 1)})"
        is_real = kind in "rs" or (kind == "n" and rng.random() < 0.5)
        if kind in "js" or depth <= 0 or rng.random() < 0.1:
            names = [name for name, t in self.variables.items() if (t in REALS) == is_real]
            if names and rng.random() < 0.8:
                return rng.choice(names)
            return f"({rng.choice(REAL_CONSTANTS if is_real else INTEGER_CONSTANTS)})"
        helpers = [name for name, types in self.helpers.items() if (types[0] in REALS) == is_real]
        if helpers and rng.random() < 0.04:
            name = rng.choice(helpers)
            return f"{name}({', '.join(self.value(t, depth - 1) for t in self.helpers[name][1:])})"
        return f"({self.expand(rng.choice(REAL_FORMS if is_real else INTEGER_FORMS), depth - 1)})"

    def value(self, c_type, depth):
        """An expression whose conversion to `c_type` is defined."""
        return self.draw("i" if c_type in INTEGERS else "c" if c_type == "bool" else "r", depth)

    def body(self, result):
        rng, outer, lines = self.rng, self.variables, []
        for k in range(rng.choice([0, 0, 1, 2])):
            name, c_type = f"v{k}", rng.choice(list(INTEGERS | REALS))
            lines.append(f"{c_type} {name} = {self.value(c_type, 2)};")
            self.variables = self.variables | {name: c_type}
            lines += self.statement(name, c_type)
        value = self.value(result, 3)
        if lines and (c_type in REALS) == (result in REALS):
            value = f"{name} + {value}"
        self.variables = outer
        return "".join(f"  {line}\n" for line in [*lines, f"return {value};"])

    def statement(self, name, c_type):
        """Lines that change the local `name`: a branch, a loop, or a use of an array."""
        assign = self.rng.choice(["=", "+=", "-=", "*=", "/=" if c_type in REALS else "^="])
        form = self.rng.choice(["branch", "loop", "array"])
        if form == "branch":
            return [f"if {self.draw('c', 2)} {name} {assign} {self.value(c_type, 2)};"]
        count, read, written = (self.draw("i", 1) for _ in range(3))
        outer = self.variables
        self.variables = outer | {"k": "int32_t"}
        value, stop = self.value(c_type, 2), self.draw("c", 1)
        self.variables = outer
        if form == "loop":
            return [
                f"for (int k = 0, n = {count} & 7; k < n; k++) {{",
                f"  {name} {assign} {value};",
                f"  if {stop} break;",
                "}",
            ]
        return [
            f"{c_type} {name}s[4];",
            f"for (int k = 0; k < 4; k++) {name}s[k] = {value};",
            f"{name}s[{written} & 3] {assign} {name};",
            f"{name} = {name}s[{read} & 3];",
        ]


def random_records(rng):
    """Columns that mix small values, values of any size, and the extremes of their types."""
    layout = [("id", "int64"), *((name, DTYPES[t]) for name, t in COLUMNS.items())]
    records = np.zeros(ROWS, np.dtype(layout, align=True))
    records["id"] = np.arange(ROWS)
    for name, c_type in COLUMNS.items():
        if c_type in REALS:
            real = np.finfo(DTYPES[c_type])
            extremes = [0.0, -0.0, np.nan, np.inf, -np.inf, real.max, real.smallest_subnormal]
            small = [n / 2 for n in range(-9, 10)]
            wide = [rng.uniform(-1, 1) * 2.0 ** rng.randint(-20, 70) for _ in range(ROWS)]
        else:
            whole = np.iinfo(DTYPES[c_type])
            extremes = [whole.min, whole.min + 1, whole.max - 1, whole.max, whole.max // 2 + 1]
            small = list(range(max(whole.min, -9), 10))
            wide = [rng.randint(whole.min, whole.max) for _ in range(ROWS)]
        pools = rng.choices([extremes, small, wide], [1, 2, 3], k=ROWS)
        records[name] = np.array([rng.choice(pool) for pool in pools], DTYPES[c_type])
    return records


def results_of_cc(snippet, records, folder):
    """The value of each FILTER and FIELD for every record, as the system's compiler has it."""
    text = PLAIN_C + snippet.text
    settings = "".join(f"{name} = {value}; " for name, value in snippet.settings.items())
    for name, (result, _) in snippet.functions.items():
        text += f"void all_{name}(const record *in, {result} *out) {{ {settings}"
        text += f"for (int i = 0; i < {ROWS}; i++) out[i] = {name}(in[i]); }}\n"
    (folder / "plain.c").write_text(text)
    flags = ["-fwrapv", "-ffp-contract=off", "-fno-builtin", "-w", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "plain.c", "-o", "plain.so", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "plain.so"))
    results = {}
    for name, (result, _) in snippet.functions.items():
        values = results[name] = np.zeros(ROWS, DTYPES[result])
        library[f"all_{name}"](*(ctypes.c_void_p(a.ctypes.data) for a in (records, values)))
        if result in REALS:
            values[np.isnan(values)] = np.nan  # JITStager stores computed NaNs in this one form.
    return results


def shown(record):
    return dict(zip(record.dtype.names, record.tolist(), strict=True))


def bits(values):
    return np.ascontiguousarray(values).view(f"u{values.itemsize}")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_snippet_gives_the_bits_that_cc_gives(jitstager, tmp_path, seed, strategy):
    rng = random.Random(f"{seed} {strategy}")
    # Kernels copy records of up to 32 columns in one way, and wider ones in another.
    snippet = Snippet(rng, field_count=40 if (seed + STRATEGIES.index(strategy)) % 2 else 20)
    records = random_records(rng)
    expected = results_of_cc(snippet, records, tmp_path)
    path = Path("snippet.c").absolute()
    path.write_text(snippet.text)
    where = f"JITSTAGER_SNIPPET_SEEDS={seed}, --strategy {strategy}, {path}"

    options = {"strategy": strategy, "placement": "tap", "when_late": "wait"}
    with js.launch("out", snippet=path, set=snippet.settings, **options), js.Tap() as tap:
        tap.put(0, records)
    (step,) = js.open("out")

    kept = np.flatnonzero(expected.pop("filter0") & expected.pop("filter1"))
    filters = snippet.functions["filter0"][1] + snippet.functions["filter1"][1]
    differing = records[np.setxor1d(step["id"], kept)]
    assert differing.size == 0, f"{where}\n{filters}disagree with cc on {shown(differing[0])}"
    for name in records.dtype.names:
        assert np.array_equal(bits(step[name]), bits(records[name][kept])), f"{where}: {name}"
    for name, values in expected.items():
        got, wanted = step[name], values[kept]
        assert got.dtype == wanted.dtype, f"{where}: {name}"
        for row in np.flatnonzero(bits(got) != bits(wanted))[:1]:
            pytest.fail(
                f"{where}\n{snippet.functions[name][1]}gives {got[row]!r}, and cc {wanted[row]!r},"
                f" with {snippet.settings} on {shown(records[kept[row]])}"
            )

"""A snippet gives the same bits whichever LLVM, SLEEF, MPI and HDF5 we were built with."""

import hashlib

import numpy as np
import scipy.special
from dumps import read_run, write_dump

OF_ONE = """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 exp10 expm1 log
log2 log10 log1p cbrt sqrt erf erfc tgamma lgamma rint""".split()
OF_TWO = "atan2 pow hypot fmod remainder fmin".split()

SNIPPET = """
FILTER bool high(record r) { return r.y > global_quantile(y, 0.25); }
FIELD double unfused(record r) { return r.x * r.y + r.x / r.y - global_mean(x); }
FIELD float single(record r) { return (float)r.x * 0.1f + expf(r.y); }
"""

# Debian 12's stack gave this, with LLVM 19 and SLEEF 3.5.1. It changes only if a result does.
DIGEST = "9a97350e8d1729a1d6939df4e2e3e161f4094b98be624d8b0f72b1a1353eb615"


def test_every_stack_gives_the_bits_of_debians(jitstager, tmp_path):
    ids = np.arange(1, 3001)
    x = np.ldexp(ids * 2654435761 % 1000003 / 500001.5 - 1, ids % 13 - 6)
    write_dump("in.dump", [{"id": ids, "x": x, "y": x[::-1]}] * 2)
    calls = {name: "r.x" for name in OF_ONE} | {name: "r.x, r.y" for name in OF_TWO}
    fields = [f"FIELD double of_{f}(record r) {{ return {f}({of}); }}" for f, of in calls.items()]
    (tmp_path / "all.c").write_text(SNIPPET + "\n".join(fields))
    jitstager("replay", "in.dump", "-f", "all.c", "--taps", 3, "--stagers", 2, "-o", "out")
    step = read_run("out")[1]
    assert len(step["id"]) == 2250
    np.testing.assert_allclose(step["of_erf"], scipy.special.erf(step["x"]), rtol=1e-14)
    columns = ["id", "unfused", "single", *(f"of_{name}" for name in calls)]
    assert hashlib.sha256(b"".join(step[name].tobytes() for name in columns)).hexdigest() == DIGEST

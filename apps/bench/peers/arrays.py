"""The box filter in numpy or numba. It answers each line with its seconds and the count kept.

Usage: numpy|numba ID TYPE X V PE, which are files of raw values.
"""

import sys
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def with_numpy(given: tuple[Array, ...], kept: tuple[Array, ...]) -> int:
    ids, types, x, v, pe = given
    within = (x >= 0) & (x < 1)
    picks = np.flatnonzero(within[:, 0] & within[:, 1] & within[:, 2])
    count = len(picks)
    # Whole rows are quicker to take than their columns, and "clip" spares a buffer.
    for values, into in zip((ids, types, x, v, pe), kept, strict=True):
        np.take(values, picks, axis=0, out=into[:count], mode="clip")
    return count


def with_loop(given: tuple[Array, ...], kept: tuple[Array, ...]) -> int:
    ids, types, x, v, pe = given
    kept_ids, kept_types, kept_x, kept_v, kept_pe = kept
    k = 0
    for i in range(len(ids)):
        a, b, c = x[i, 0], x[i, 1], x[i, 2]
        if (a >= 0) & (a < 1) & (b >= 0) & (b < 1) & (c >= 0) & (c < 1):
            kept_ids[k], kept_types[k], kept_pe[k] = ids[i], types[i], pe[i]
            for axis in range(3):
                kept_x[k, axis], kept_v[k, axis] = x[i, axis], v[i, axis]
            k += 1
    return k


def main(tool: str, paths: list[str]) -> None:
    types = ["i8", "i4", "3f8", "3f8", "f8"]
    given = tuple(np.fromfile(path, kind) for path, kind in zip(paths, types, strict=True))
    kept = tuple(np.empty_like(values) for values in given)
    run: Any = with_numpy
    if tool == "numba":
        import numba

        run = numba.njit(with_loop)
    for _ in sys.stdin:
        start = time.perf_counter()
        count = run(given, kept)
        print(time.perf_counter() - start, count, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

"""Prints the seconds that the tools a user would run afterwards take, less Python's own start.

Usage: sort FILE... | pairs CUTOFF SIDE X Y Z | dump CUTOFF SIDE FILE ATOMS
"""

import os
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree


def time_warm(work: Callable[[], object]) -> float:
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def sort(paths: list[str]) -> float:
    """By the third column. Each file's suffix is its type."""
    columns = [np.fromfile(path, path.rpartition(".")[2]) for path in paths]

    def work() -> object:
        order = np.argsort(columns[2])
        return [column.take(order) for column in columns]

    return time_warm(work)


def find_pairs(positions: NDArray[np.float64], cutoff: float, side: float) -> NDArray[np.intp]:
    tree = cKDTree(positions, boxsize=side, balanced_tree=False)
    pairs: NDArray[np.intp] = tree.query_pairs(cutoff, output_type="ndarray")
    return pairs


def from_dump(cutoff: float, side: float, path: str, atoms: int) -> None:
    """From the last frame of a binary dump of id, type, x, y and z, to a synced file of bonds."""
    rows = np.fromfile(path, offset=os.path.getsize(path) - 40 * atoms).reshape(atoms, 5)
    pairs = find_pairs(rows[:, 2:] % side, cutoff, side)
    with open(path + ".npy", "wb") as file:
        np.save(file, rows[:, 0].astype(np.int64)[pairs])
        file.flush()
        os.fsync(file.fileno())


def main(task: str, words: list[str]) -> float:
    if task == "sort":
        return sort(words)
    cutoff, side = float(words[0]), float(words[1])
    if task == "dump":
        return time_warm(lambda: from_dump(cutoff, side, words[2], int(words[3])))
    positions = np.column_stack([np.fromfile(path) for path in words[2:]])
    return time_warm(lambda: find_pairs(positions, cutoff, side))


if __name__ == "__main__":
    print(main(sys.argv[1], sys.argv[2:]))

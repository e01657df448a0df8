"""Prints the seconds that OVITO takes to read a dump and select by an expression."""

import sys
import time

from ovito.io import import_file
from ovito.modifiers import ExpressionSelectionModifier


def read_and_select(path: str, expression: str) -> float:
    start = time.perf_counter()
    pipeline = import_file(path)
    pipeline.modifiers.append(ExpressionSelectionModifier(expression=expression))
    for data in pipeline.frames:
        if data.attributes["ExpressionSelection.count"] == 0:
            raise ValueError("the expression selected nothing")
    return time.perf_counter() - start


if __name__ == "__main__":
    print(read_and_select(sys.argv[1], sys.argv[2]))

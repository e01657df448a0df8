"""Taps, steers and reads JITStager runs."""

from ._errors import Error, SnippetError, TapWarning, UsageError
from ._launch import launch
from ._reading import Run, Step, open, subscribe
from ._steering import set, status, swap
from ._tap import Box, Slab, Tap
from ._tree import prefix

__all__ = [
    "Box",
    "Error",
    "Run",
    "Slab",
    "SnippetError",
    "Step",
    "Tap",
    "TapWarning",
    "UsageError",
    "launch",
    "open",
    "prefix",
    "set",
    "status",
    "subscribe",
    "swap",
]

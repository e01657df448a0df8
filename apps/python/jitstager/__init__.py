"""Taps, steers and reads JITStager runs."""

from ._descriptions import Box, Column, Mesh, Slab
from ._errors import Error, SnippetError, TapWarning, UsageError
from ._launch import launch
from ._reading import Run, Step, open, subscribe
from ._steering import set, status, stop, swap, trigger, try_filter
from ._tap import Tap
from ._tree import prefix

__all__ = [
    "Box",
    "Column",
    "Error",
    "Mesh",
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
    "stop",
    "subscribe",
    "swap",
    "trigger",
    "try_filter",
]

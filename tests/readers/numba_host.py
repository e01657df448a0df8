"""A simulation with an LLVM and signal handlers of its own: numba_host.py LIBRARY before|after"""

import ctypes
import signal
import sys

import numpy as np


def use_numba(n):
    import numba

    return numba.njit(lambda count: np.arange(count) * 1.0)(n)


def signal_handlers():
    libc = ctypes.CDLL(None)
    actions = [(ctypes.c_size_t * 32)() for _ in range(1, 32)]
    for number, action in enumerate(actions, 1):
        libc.sigaction(number, None, action)
    return [action[0] for action in actions]


x = use_numba(100) if sys.argv[2] == "before" else np.arange(100.0)
signal.signal(signal.SIGTERM, lambda *_: None)
handlers = signal_handlers()

library = ctypes.CDLL(sys.argv[1])
tap = ctypes.c_void_p()
assert library.smarttap_open(ctypes.byref(tap), b"atoms", 0, 1) == 0
assert library.smarttap_begin(tap, ctypes.c_int64(0), ctypes.c_double(0)) == 0
f64 = 9
assert library.smarttap_field(tap, b"x", f64, x.ctypes, ctypes.c_ssize_t(8)) == 0
assert library.smarttap_end(tap, ctypes.c_size_t(len(x))) == 0
assert signal_handlers() == handlers
assert use_numba(5).sum() == 10
# The tap is left open on purpose: leaving the program must store the step too.

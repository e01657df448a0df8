import json
import sys
from pathlib import Path

import pytest
from conftest import BUILD


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_host_with_another_llvm_works_and_keeps_its_signal_handlers(jitstager, order):
    host = [sys.executable, Path(__file__).with_name("numba_host.py"), BUILD / "lib/libsmarttap.so"]
    # With a cache that it cannot use, the tap runs Clang in the host's own process.
    uncached = ["env", "JITSTAGER_CACHE=/dev/null"]
    options = ["-e", "exp(x) < 100", "--when-late", "wait", "-o", "out"]
    jitstager("run", *options, "--", *uncached, *host, order)
    (step,) = json.loads(jitstager("ls", "out", "--json"))["steps"]
    assert (step["records_out"], step["placement"]) == (5, "tap")

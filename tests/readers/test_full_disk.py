"""Each writer of HDF5 on disks that fill at every point of its work."""

import subprocess

import pytest
from conftest import BUILD
from runs import INPUTS

# It prints each size of disk with the command's status and messages, until one is large enough.
SCRIPT = """
for size in $(seq "$1" "$2" 1000); do
  mkdir "disk$size" && mount -t tmpfs -o "size=${size}k" none "disk$size" || exit
  messages=$("${@:3}" -o "disk$size/out" 2>&1 >/dev/null)
  status=$?
  echo "$size $status ${messages//$'\\n'/ }"
  ((status)) || exit 0
done
"""


@pytest.mark.parametrize(
    "first, stride, command",
    [
        (4, 4, ["export", "run", "--to", "openpmd"]),
        (4, 4, ["export", "run", "--to", "openpmd", "--compress", "deflate"]),
        (4, 4, ["export", "run", "--to", "h5md"]),
        (16, 8, ["replay", INPUTS / "copper.dump", "--steps", "0", "--spill-dir", "spill"]),
        (16, 12, ["apply", INPUTS / "copper.dump", "--steps", "0", "--compress", "deflate"]),
    ],
    ids=["openpmd", "compressed", "h5md", "replay", "apply"],
)
def test_a_full_disk_is_named_and_crashes_nothing(jitstager, first, stride, command):
    if "run" in command:
        jitstager("apply", INPUTS / "copper.dump", "-o", "run")
    shell = ["unshare", "--map-root-user", "--mount", "bash", "-c", SCRIPT, "sweep"]
    arguments = [str(first), str(stride), BUILD / "bin" / "jitstager", *command]
    output = subprocess.check_output([*shell, *arguments], text=True, timeout=240)
    *full, enough = [line.split(" ", 2) for line in output.splitlines()]
    assert full and enough[1] == "0", output
    for size, status, messages in full:
        assert status == "1" and "No space left on device" in messages, (size, messages)
        assert "Segmentation" not in messages and "died" not in messages, (size, messages)

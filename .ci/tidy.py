"""Runs clang-tidy on every C++ file of a build, passing over those that have passed unchanged.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY

A pass is remembered by a hash of the command, the configuration and every file that the source
includes. The checkout's own path is left out, so the cache serves a fresh clone too.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def digest_of(path: str) -> bytes:
    # A unit names the files that it includes by their full paths.
    return hashlib.sha256(Path(path).read_bytes().replace(bytes(ROOT), b"")).digest()


def key_for(entry: dict[str, str], version: bytes) -> str:
    words = shlex.split(entry["command"])
    output = words.index("-o")
    del words[output : output + 2]
    rule = subprocess.run(
        [*words, "-M"], cwd=entry["directory"], capture_output=True, text=True, check=True
    ).stdout
    key = hashlib.sha256(version + entry["command"].replace(str(ROOT), "").encode())
    settings = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents]
    includes = shlex.split(rule.replace("\\\n", " "))[1:]
    for path in [*(str(file) for file in settings if file.exists()), *includes]:
        key.update(digest_of(os.path.join(entry["directory"], path)))
    return key.hexdigest()


def passes(entry: dict[str, str], build: Path, cache: Path, version: bytes) -> bool:
    stamp = cache / key_for(entry, version)
    if stamp.exists():
        return True
    result = subprocess.run(
        [TIDY, "--quiet", "-p", build, entry["file"]], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"]).partition(b"Host CPU")[0]
    commands = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in commands if entry["file"].endswith((".cpp", ".cxx"))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: passes(entry, build, cache, version), entries))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))

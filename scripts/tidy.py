"""Run clang-tidy on each file that has not passed it before in its present state.

A file's state is its text, that of every project header that it includes, and clang-tidy's version and settings.
Files that the build compiles as one unit are checked as one.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = (ROOT / "include", ROOT / "src", ROOT / "tests", ROOT)
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warpkiln-tidy"


@cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+?)"', path.read_text(encoding="utf-8"), re.MULTILINE)
    candidates = (folder / name for name in names for folder in (path.parent, *INCLUDE_FOLDERS))
    return [candidate for candidate in candidates if candidate.is_file()]


def with_includes(source: Path) -> set[Path]:
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            waiting += direct_includes(path)
    return found


def units_of(sources: list[Path], build: Path) -> list[Path]:
    commands = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    # A source that the build writes may not be there yet.
    compiled = filter(Path.is_file, (Path(command["file"]) for command in commands))
    unit_of = {member: unit for unit in compiled for member in direct_includes(unit) if member.suffix == ".cpp"}
    return sorted({unit_of.get(source, source) for source in sources})


def stamp_of(source: Path, version: bytes) -> Path:
    digest = hashlib.sha256(version)
    for path in sorted(with_includes(source) | {ROOT / ".clang-tidy"}):
        digest.update(os.fsencode(os.path.relpath(path, ROOT)) + b"\0" + path.read_bytes() + b"\0")
    return PASSED / digest.hexdigest()


def passes(source: Path, stamp: Path, build: Path, program: str) -> bool:
    command = [program, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", str(build), str(source)]
    command += [f"--extra-arg=-I{folder}" for folder in INCLUDE_FOLDERS]  # The fuzzers are in another build.
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Run clang-tidy on the files that have changed since they passed.")
    parser.add_argument("sources", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder of compile_commands.json")
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([arguments.program, "--version"], capture_output=True, check=True).stdout
    stamps = {source: stamp_of(source, version) for source in units_of(arguments.sources, arguments.build)}
    changed = [source for source, stamp in stamps.items() if not stamp.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(stamps)} files", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(
            pool.map(lambda source: passes(source, stamps[source], arguments.build, arguments.program), changed)
        )
    print(f"clang-tidy: {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

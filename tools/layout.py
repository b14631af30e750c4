#!/usr/bin/python3
"""Checks the layout of lib/, mcp/ and cli/ against a finished build. Usage: layout.py BUILD"""
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

FOLDERS = ("lib", "mcp", "cli")
OPEN_TO_ALL = {"lib/include", "lib/common"}

Graph = dict[str, set[str]]


class Build:
    """What Meson and Ninja know. A source is named from the top of the project, and an object from the build folder."""

    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self.top = Path(json.loads((folder / "meson-info/meson-info.json").read_text())["directories"]["source"])
        self.source_of: dict[str, str] = {}
        for command in json.loads((folder / "compile_commands.json").read_text()):
            source = self.in_project(command["file"])
            if source and command["output"].split("/")[0] in FOLDERS:
                self.source_of[command["output"]] = source

    def in_project(self, path: str) -> str | None:
        """None for a file that is generated, or is outside the three folders."""
        relative = os.path.relpath(self.folder / path, self.top)
        return relative if relative.split("/")[0] in FOLDERS else None

    def output(self, *command: str) -> str:
        return subprocess.run(command, cwd=self.folder, check=True, text=True, stdout=subprocess.PIPE).stdout


def calls_among_files(build: Build) -> dict[str, dict[str, str]]:
    """For each file, the files that it uses, each with one of the symbols."""
    defined: Graph = defaultdict(set)
    used: Graph = defaultdict(set)
    for line in build.output("nm", "--print-file-name", "--portability", "--extern-only", *build.source_of).splitlines():
        path, symbol, kind = line.split()[:3]
        source = build.source_of[path.removesuffix(":")]
        if kind == "U":
            used[source].add(symbol)
        else:
            defined[symbol].add(source)
    calls: dict[str, dict[str, str]] = defaultdict(dict)
    for source, symbols in used.items():
        for symbol in sorted(symbols):
            for other in defined[symbol]:
                # The library cannot call a program, so a function there only has the same name.
                if other.split("/")[0] in ("lib", source.split("/")[0]):
                    calls[source].setdefault(other, symbol)
    return calls


def reached_from(start: str, calls: dict[str, dict[str, str]]) -> set[str]:
    reached: set[str] = set()
    waiting = [start]
    while waiting:
        new = calls.get(waiting.pop(), {}).keys() - reached
        reached |= new
        waiting += new
    return reached


def circles(build: Build) -> Iterator[str]:
    calls = calls_among_files(build)
    reached = {source: reached_from(source, calls) for source in calls}
    groups = {tuple(sorted(other for other in reached[source] if source in reached.get(other, ()))) for source in calls}
    for group in sorted(groups - {()}):
        steps = [f"\n    {source} uses {calls[source][other]} of {other}" for source in group for other in group if other in calls[source]]
        yield "these files call each other in a circle:" + "".join(steps)


def repeated_names(build: Build) -> Iterator[str]:
    paths: Graph = defaultdict(set)
    for folder in FOLDERS:
        for path in (build.top / folder).rglob("*.[ch]"):
            paths[path.name].add(str(path.relative_to(build.top)))
    for name, same in sorted(paths.items()):
        if len(same) > 1:
            yield f"{name} names more than one file: {', '.join(sorted(same))}"


def folder_of(source: str) -> str:
    """The part that a boundary goes around: mcp, lib/keeper or lib/tiers/vm."""
    parts = Path(source).parent.parts
    if parts[0] != "lib":
        return parts[0]
    return "/".join(parts[:3] if parts[1:2] == ("tiers",) else parts[:2])


def allowed_folders(build: Build) -> Graph:
    """For each library that lib/meson.build gives a boundary, the folders of the libraries that it may call."""
    folders: Graph = defaultdict(set)
    for path, source in build.source_of.items():
        folders[target_of(path)].add(folder_of(source))
    allowed: Graph = {}
    for boundary, name in re.findall(r"^(lib/libboundary-([\w-]+)\.so):", build.output("ninja", "-t", "targets", "all"), re.M):
        libraries = re.findall(r"\| lib/\S*?(lib[\w-]+\.a)$", build.output("ninja", "-t", "query", boundary), re.M)
        # The embedded programs are only bytes to the library.
        allowed[f"lib{name}.a"] = {folder for library in libraries if library != "libembedded.a" for folder in folders[library]}
    if not allowed:
        sys.exit("layout: the build has no boundaries")
    return allowed


def target_of(path: str) -> str:
    """The program or library that an object is built for."""
    return Path(path).parent.stem


def forbidden_includes(build: Build) -> Iterator[str]:
    """The compiler's own list of headers is used, so one that comes through another counts too."""
    boundaries = allowed_folders(build)
    for entry in build.output("ninja", "-t", "deps", *build.source_of).strip().split("\n\n"):
        heading, *headers = entry.splitlines()
        path = heading.split(":")[0]
        source = build.source_of[path]
        if not headers:
            sys.exit(f"layout: {source} has not been built")
        if not source.startswith("lib/"):
            allowed = {folder_of(source)}
        elif target_of(path) in boundaries:
            allowed = boundaries[target_of(path)]
        else:
            continue
        for line in headers:
            header = build.in_project(line.strip())
            if header and folder_of(header) not in allowed | OPEN_TO_ALL:
                yield f"{source} may not include {header}"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Build(Path(sys.argv[1]))
    faults = [*circles(build), *repeated_names(build), *forbidden_includes(build)]
    for fault in faults:
        print(f"layout: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

"""Fails if files under src import each other in a circle.

A file imports the file that defines each name in its `use` lines, and in paths that start with
`crate`, `super`, `self` or one of its own modules. A `pub use` only passes a name on, and a test
module is left out.
"""

import re
import sys
from pathlib import Path

Module = tuple[str, ...]

SOURCE = Path(__file__).resolve().parents[2] / "src"
NOT_CODE = re.compile(
    r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([^;<]+);")
PATH = re.compile(r"(?<![:\w])\w+(?:::\w+)+")
CHILD = re.compile(r"\bmod (\w+);")


def module_of(file: Path) -> Module:
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def paths_in(tree: str) -> list[Module]:
    """`a::{b, c::{self, d}}` is `a::b`, `a::c` and `a::c::d`."""
    paths: list[Module] = []
    starts: list[Module] = [()]
    for text, sign in re.findall(r"([^{},]*)([{},]|$)", tree):
        names = tuple(re.findall(r"\w+", text.split(" as ")[0]))
        if sign == "{":
            starts.append(starts[-1] + names)
            continue
        if names:
            paths.append(starts[-1] + (() if names == ("self",) else names))
        if sign == "}":
            starts.pop()
    return paths


def from_root(path: Module, within: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    while path and path[0] in ("self", "super"):
        within = within[:-1] if path[0] == "super" else within
        path = path[1:]
    return within + path


def read_imports() -> dict[Module, set[Module]]:
    named: dict[Module, list[Module]] = {}
    passed_on: dict[Module, Module] = {}
    for file in SOURCE.rglob("*.rs"):
        module = module_of(file)
        if "tests" in module or module[:1] == ("bin",):
            continue

        code = NOT_CODE.sub("", file.read_text()).split("mod tests {")[0]
        starts = {"crate", "super", "self", *CHILD.findall(code)}
        inline = [tuple(path.split("::")) for path in PATH.findall(USE.sub("", code))]
        named[module] = [from_root(path, module) for path in inline if path[0] in starts]
        for is_public, tree in USE.findall(code):
            for path in paths_in(tree):
                passed_on[(*module, path[-1])] = from_root(path, module)
                if not is_public:
                    named[module].append(from_root(path, module))

    def defining(path: Module) -> Module:
        length = max(end for end in range(len(path) + 1) if path[:end] in named)
        source = passed_on.get(path[: length + 1])
        if source is None or source[: length + 1] in (path[: length + 1], path[:length]):
            return path[:length]
        is_foreign = source[:length] == path[:length] and source[: length + 1] not in named
        return path[:length] if is_foreign else defining(source + path[length + 1 :])

    return {module: {defining(path) for path in paths} - {module} for module, paths in named.items()}


def circle_from(start: Module, imports: dict[Module, set[Module]]) -> list[Module]:
    """The shortest, or none."""
    routes = [[start]]
    seen: set[Module] = set()
    for route in routes:
        for following in sorted(imports[route[-1]]):
            if following == start:
                return route
            if following not in seen:
                seen.add(following)
                routes.append([*route, following])
    return []


def main() -> int:
    imports = read_imports()
    circles: dict[frozenset[Module], list[Module]] = {}
    for start in sorted(imports):
        if circle := circle_from(start, imports):
            circles[frozenset(circle)] = circle

    for circle in circles.values():
        print(" -> ".join("/".join(module) for module in [*circle, circle[0]]))
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())

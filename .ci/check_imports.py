"""Fails if the modules of the query engine or of an extension import each other in a cycle."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Module = tuple[str, ...]


def get_module(source_directory: Path, file: Path) -> Module:
    parts = file.relative_to(source_directory).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("lib", "mod") else parts


def expand_groups(source: str) -> str:
    """Rewrites `a::{b, c}` as `a::b, a::c`, innermost groups first."""

    def expand_group(group: re.Match[str]) -> str:
        return ", ".join(group[1] + name.strip() for name in group[2].split(",") if name.strip())

    source, count = re.subn(r"((?:\w+::)+)\{([^{}]*)\}", expand_group, source)
    return expand_groups(source) if count else source


def find_imports(module: Module, file: Path, modules: dict[Module, Path]) -> set[Module]:
    source = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    imports = set()
    for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", expand_groups(source)):
        names = path.split("::")
        if names[0] == "crate":
            target = tuple(names[1:])
        else:
            parent_count = names.count("super")
            target = (*module[: len(module) - parent_count], *names[parent_count:])
        while target not in modules:
            target = target[:-1]
        imports.add(target)
    return imports - {module}


def main() -> None:
    for source_directory in [ROOT / "query/src", *ROOT.glob("extensions/*/src")]:
        files = [file for file in source_directory.rglob("*.rs") if file.stem != "tests"]
        modules = {get_module(source_directory, file): file for file in files}
        graph = {module: find_imports(module, file, modules) for module, file in modules.items()}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            sys.exit("import cycle: " + " <- ".join(str(modules[module].relative_to(ROOT)) for module in error.args[1]))


if __name__ == "__main__":
    main()

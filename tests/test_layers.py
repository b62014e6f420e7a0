"""The package's shape: imports point one way, and a class's name says which class it is."""

import ast
from collections import Counter
from pathlib import Path

import ice_nb as ice

PACKAGE = Path(ice.__file__).parent
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if path not in (PACKAGE / "__init__.py", PACKAGE / "_modidx.py")
}
# Each may import those before it. Any other module at the top is support, which comes first.
LAYERS = [
    "signals",
    "posterior",
    "links",
    "detection",
    "receivers",
    "models",
    "training",
    "theory",
    "front_door",
    "experiment",
    "interop",
    "cli",
    "correlated",
    "studies",  # Last, so that nothing in the library imports it
]


def rank(name):
    return LAYERS.index(name) if name in LAYERS else -1


def imported(parts, tree):
    "The dotted path of everything that a module imports, inside functions too."
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["ice_nb", *parts][: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def test_imports_point_one_way():
    assert {parts[0] for parts in MODULES if len(parts) > 1} <= {"files", *LAYERS}
    tops = {parts[0] for parts in MODULES}
    upwards = []
    for parts, tree in MODULES.items():
        for path in imported(parts, tree):
            if path[0] != "ice_nb" or path[1:] == ["__version__"]:
                continue
            through_the_front = len(path) == 1 or path[1] not in tops
            if through_the_front and parts[0] == "cli":
                continue  # The command is a user of the package, and starts fast by its lazy names.
            if through_the_front or rank(path[1]) > rank(parts[0]):
                upwards.append(f"{'.'.join(parts)} imports {'.'.join(path)}")
    assert upwards == []


def test_no_two_classes_share_a_name():
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 50
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_name_can_be_imported():
    for name in ice.__all__:
        assert getattr(ice, name).__name__ == name

"""The package's modules import one another in one direction only."""

import ast
import pickle
import re
from graphlib import TopologicalSorter
from pathlib import Path

import wolfepack

PACKAGE = Path(__file__).parents[2] / "python" / "wolfepack"
MODULES = {path.stem: path for path in PACKAGE.iterdir() if path.suffix in (".py", ".pyi")}


def names_in(node):
    """The dotted names that a node may import. A string may be for `import_module`."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        return [f"{module.removesuffix('.')}.{alias.name}" for alias in node.names]
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return [node.value] if is_text and re.fullmatch(r"(wolfepack)?\._\w+", node.value) else []


def imports_of(path):
    """Also those in functions, under TYPE_CHECKING and in a stub."""
    for node in ast.walk(ast.parse(path.read_text())):
        for name in names_in(node):
            package, module, *_ = f"{name}.".split(".")
            if package in ("", "wolfepack"):
                yield module if module in MODULES else "__init__"


def test_there_is_no_import_cycle():
    graph = {name: set(imports_of(path)) for name, path in MODULES.items()}
    # This raises CycleError, which names the modules.
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("_estimator") < order.index("_linear") < order.index("__init__")


def test_pickles_of_the_first_release_find_logistic_regression():
    assert (
        pickle.loads(b"cwolfepack._linear\nLogisticRegression\n.") is wolfepack.LogisticRegression
    )

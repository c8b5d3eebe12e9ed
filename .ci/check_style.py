"""Two rules of style that ruff lacks. Prints each breach in the files or folders that are named.

1. A public function or class that takes arguments has an `Args:` section. Ruff then holds that it is complete.
2. One assignment a line: no `a, b = x, y`.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef


def _takes_arguments(function: Function) -> bool:
    names = {argument.arg for argument in ast.walk(function.args) if isinstance(argument, ast.arg)}
    return bool(names - {"self", "cls"})


def _is_documented_elsewhere(function: Function, path: Path) -> bool:
    """An override is documented by its base class, and a command by the help of its options."""
    decorators = {ast.unparse(decorator) for decorator in function.decorator_list}
    is_command = path.parent.name == "cli" and function.name == path.stem
    return is_command or "override" in decorators or any(name.endswith(".setter") for name in decorators)


def _lacking_args(scope: ast.Module | ast.ClassDef, path: Path) -> Iterator[Function | ast.ClassDef]:
    for node in scope.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            yield from _lacking_args(node, path)
        elif isinstance(node, Function) and _takes_arguments(node) and not _is_documented_elsewhere(node, path):
            # A class's docstring describes the arguments of its constructor.
            described = scope if node.name == "__init__" and isinstance(scope, ast.ClassDef) else node
            if not described.name.startswith("_") and "Args:" not in (ast.get_docstring(described) or ""):
                yield described


def _is_parallel_assignment(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)


def _breaches(path: Path) -> Iterator[str]:
    tree = ast.parse(path.read_text("utf-8"))
    for definition in _lacking_args(tree, path):
        yield f"{path}:{definition.lineno}: the docstring of {definition.name} has no Args section"
    for node in filter(_is_parallel_assignment, ast.walk(tree)):
        yield f"{path}:{node.lineno}: one assignment a line"


if __name__ == "__main__":
    named = [Path(argument) for argument in sys.argv[1:]]
    files = [file for path in named for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    sys.exit("\n".join(breach for file in files for breach in _breaches(file)) or None)

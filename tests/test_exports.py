import ast
import inspect
from pathlib import Path

import queuety
from queuety.values import errors


def test_type_checkers_and_the_interpreter_see_the_same_names():
    tree = ast.parse(Path(queuety.__file__).read_text())
    (block,) = (node for node in tree.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
    assert {alias.asname: node.module for node in block.body for alias in node.names} == queuety._HOMES


def test_every_exported_name_loads():
    assert [getattr(queuety, name).__name__ for name in queuety._HOMES] == list(queuety._HOMES)


def test_every_error_is_exported():
    own = {name for name, kind in inspect.getmembers(errors, inspect.isclass) if issubclass(kind, errors.QueuetyError)}
    assert own <= set(queuety.__all__)

"""Follows blocks, conditions, loops and jumps."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from tree_sitter import Node

from .interpreter import Bindings, Interpreter, NodeRule, PathEnded
from .operators import apply
from .syntax import part, parts, text
from .values import Unknown, identical, may_be_unset, truth, unknown_in
from .variables import assign


def _run_all(php: Interpreter, nodes: Iterable[Node]) -> None:
    for node in nodes:
        php.run(node)


def _block(php: Interpreter, node: Node) -> None:
    _run_all(php, parts(node))


def _if(php: Interpreter, node: Node) -> None:
    ends: list[Bindings] = []

    def clauses() -> None:
        for clause in (node, *node.children_by_field_name("alternative")):
            condition, body = part(clause, "condition"), partial(php.run, part(clause, "body"))
            php.jump_if(condition is None or php.run(condition), ends, body)

    php.follow_to(ends, clauses)


def _switch(php: Interpreter, node: Node) -> None:
    subject = php.run(part(node, "condition"))
    cases = parts(part(node, "body"))
    entries: list[list[Bindings]] = [[] for _ in cases]
    breaks: list[Bindings] = []
    default = breaks
    with suppress(PathEnded):
        for case, entry in zip(cases, entries, strict=True):
            if case.type == "default_statement":
                default = entry
            else:
                php.jump_if(apply(php, "==", subject, php.run(part(case, "value"))), entry)
        php.jump(default)
    with php.inside(replace(php.frame, loops=(*php.frame.loops, (breaks, breaks)))):
        for case, entry, following in zip(cases, entries, [*entries[1:], breaks], strict=False):
            with suppress(PathEnded):
                php.join(entry)
                _run_all(php, parts(case)[case.type == "case_statement" :])
                php.jump(following)
    php.join(breaks)


def _match(php: Interpreter, node: Node) -> Any:
    subject = php.run(part(node, "condition"))
    ends: list[Bindings] = []

    def arms() -> Any:
        for arm in sorted(parts(part(node, "body")), key=lambda arm: arm.type == "match_default_expression"):
            result = partial(php.run, part(arm, "return_expression"))
            if arm.type == "match_default_expression":
                return result()
            for option in parts(part(arm, "conditional_expressions")):
                php.jump_if(apply(php, "===", subject, php.run(option)), ends, result)
        return php.exit()

    return php.follow_to(ends, arms)


def _round(php: Interpreter, body: list[Node], breaks: list[Bindings]) -> None:
    continues: list[Bindings] = []
    with php.inside(replace(php.frame, loops=(*php.frame.loops, (breaks, continues)))):
        php.follow_to(continues, partial(_run_all, php, body))


def _repeat(php: Interpreter, breaks: list[Bindings], one_round: Callable[[], Any]) -> None:
    """Repeat until the loop ends or, once it may have ended, until a round changes nothing."""
    with suppress(PathEnded):
        while True:
            before = php.snapshot()
            one_round()
            if breaks:
                php.join([before, php.bindings])
                if identical(before, php.bindings):
                    break
    php.join(breaks)


def _loop(php: Interpreter, node: Node) -> None:
    """A `while`, `do` or `for` loop."""
    condition, body = part(node, "condition"), _body(node)
    breaks: list[Bindings] = []

    def one_round() -> None:
        if node.type == "do_statement":
            _round(php, body, breaks)
        goes_on = php.run(condition) if condition else True
        php.choose(goes_on, lambda: None, partial(php.jump, breaks))
        if node.type != "do_statement":
            _round(php, body, breaks)
        php.run(part(node, "update"))

    php.run(part(node, "initialize"))
    _repeat(php, breaks, one_round)


def _foreach(php: Interpreter, node: Node) -> None:
    source, target, *_ = parts(node)
    *key_target, value_target = parts(target) if target.type == "pair" else [target]
    array, body = php.run(source), _body(node)
    breaks: list[Bindings] = []

    def visit(key: Any, value: Any) -> None:
        assign(php, value_target, value)
        if key_target:
            assign(php, key_target[0], key)
        _round(php, body, breaks)

    def visit_all() -> None:
        for key, value in array.items() if isinstance(array, dict) else ():
            php.choose(truth(value) if may_be_unset(value) else True, partial(visit, key, value), lambda: None)

    if isinstance(array, Unknown):
        visit_any = partial(visit, unknown_in(array), unknown_in(array))
        _repeat(php, breaks, lambda: php.choose(array, visit_any, partial(php.jump, breaks)))
    else:
        php.follow_to(breaks, visit_all)


def _body(loop: Node) -> list[Node]:
    if loop.type == "for_statement" or (loop.type == "foreach_statement" and not part(loop, "body")):
        head_ends = next(child.end_byte for child in loop.children if child.type == ")")
        return [child for child in parts(loop) if child.start_byte >= head_ends]
    return loop.children_by_field_name("body")


def _leave_loop(php: Interpreter, node: Node) -> NoReturn:
    levels = php.run(parts(node)[0]) if parts(node) else 1
    if type(levels) is not int or not 1 <= levels <= len(php.frame.loops):
        php.exit()
    php.jump(php.frame.loops[-levels][node.type == "continue_statement"])


def _return(php: Interpreter, node: Node) -> NoReturn:
    php.jump(php.frame.returns, php.run(next(iter(parts(node)), None)))


def _try(php: Interpreter, node: Node) -> None:
    """If the block met anything that might throw, its handlers are followed as well."""
    handlers = [part(clause, "body") for clause in parts(node) if clause.type == "catch_clause"]
    before, possible_throws = php.snapshot(), php.possible_throws
    ends: list[Bindings] = []
    php.collect(ends, partial(php.run, part(node, "body")))
    if php.possible_throws > possible_throws:
        php.snapshot(php.unknown("the try block"))
        php.join([before, dict(php.bindings), *map(dict, ends)])
        interrupted = php.bindings
        for handler in handlers:
            php.bindings = dict(interrupted)
            php.collect(ends, partial(php.run, handler))
    php.join(ends)
    _run_all(php, (parts(clause)[0] for clause in parts(node) if clause.type == "finally_clause"))


def _namespace(php: Interpreter, node: Node) -> None:
    php.frame.source.namespaced = part(node, "name") is not None
    php.run(part(node, "body"))


def _use(php: Interpreter, node: Node) -> None:
    group = part(node, "body")
    prefix = text(parts(node)[0]) + "\\" if group else ""
    for clause in parts(group or node):
        name = prefix + text(next(iter(parts(clause)), None))
        alias = text(part(clause, "alias")) or name.rpartition("\\")[2]
        php.frame.source.aliases[alias.lower()] = name.lower().lstrip("\\")


RULES: dict[str, NodeRule] = {
    "compound_statement": _block,
    "colon_block": _block,
    "expression_statement": _block,
    "echo_statement": _block,
    "empty_statement": _block,
    "declare_statement": lambda php, node: _run_all(php, parts(node)[1:]),
    "goto_statement": lambda php, node: php.refuse("uses goto"),
    "if_statement": _if,
    "switch_statement": _switch,
    "match_expression": _match,
    "while_statement": _loop,
    "do_statement": _loop,
    "for_statement": _loop,
    "foreach_statement": _foreach,
    "break_statement": _leave_loop,
    "continue_statement": _leave_loop,
    "return_statement": _return,
    "exit_statement": lambda php, node: php.exit(),
    "throw_expression": lambda php, node: php.exit(),
    "try_statement": _try,
    "namespace_definition": _namespace,
    "namespace_use_declaration": _use,
}

"""Follows blocks, conditions, loops and jumps."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from tree_sitter import Node

from .machine import Machine, PathEnded, Rule, Slots
from .operators import apply
from .syntax import part, parts, text
from .values import Unknown, identical, is_doubtful, truth, unknown_in
from .variables import assign


def _run_all(machine: Machine, nodes: Iterable[Node]) -> None:
    for node in nodes:
        machine.run(node)


def _block(machine: Machine, node: Node) -> None:
    _run_all(machine, parts(node))


def _if(machine: Machine, node: Node) -> None:
    ends: list[Slots] = []

    def clauses() -> None:
        for clause in (node, *node.children_by_field_name("alternative")):
            condition, body = part(clause, "condition"), partial(machine.run, part(clause, "body"))
            machine.jump_if(condition is None or machine.run(condition), ends, body)

    machine.land(ends, clauses)


def _switch(machine: Machine, node: Node) -> None:
    subject = machine.run(part(node, "condition"))
    cases = parts(part(node, "body"))
    entries: list[list[Slots]] = [[] for _ in cases]
    breaks: list[Slots] = []
    default = breaks
    with suppress(PathEnded):
        for case, entry in zip(cases, entries, strict=True):
            if case.type == "default_statement":
                default = entry
            else:
                machine.jump_if(apply(machine, "==", subject, machine.run(part(case, "value"))), entry)
        machine.jump(default)
    with machine.inside(replace(machine.frame, loops=(*machine.frame.loops, (breaks, breaks)))):
        for case, entry, following in zip(cases, entries, [*entries[1:], breaks], strict=False):
            with suppress(PathEnded):
                machine.join(entry)
                _run_all(machine, parts(case)[case.type == "case_statement" :])
                machine.jump(following)
    machine.join(breaks)


def _match(machine: Machine, node: Node) -> Any:
    subject = machine.run(part(node, "condition"))
    ends: list[Slots] = []

    def arms() -> Any:
        for arm in sorted(parts(part(node, "body")), key=lambda arm: arm.type == "match_default_expression"):
            result = partial(machine.run, part(arm, "return_expression"))
            if arm.type == "match_default_expression":
                return result()
            for option in parts(part(arm, "conditional_expressions")):
                machine.jump_if(apply(machine, "===", subject, machine.run(option)), ends, result)
        return machine.exit()

    return machine.land(ends, arms)


def _round(machine: Machine, body: list[Node], breaks: list[Slots]) -> None:
    continues: list[Slots] = []
    with machine.inside(replace(machine.frame, loops=(*machine.frame.loops, (breaks, continues)))):
        machine.land(continues, partial(_run_all, machine, body))


def _repeat(machine: Machine, breaks: list[Slots], one_round: Callable[[], Any]) -> None:
    """Go round until the loop ends or, once it may have ended, until a round teaches nothing new."""
    with suppress(PathEnded):
        while True:
            before = machine.snapshot()
            one_round()
            if breaks:
                machine.join([before, machine.slots])
                if identical(before, machine.slots):
                    break
    machine.join(breaks)


def _loop(machine: Machine, node: Node) -> None:
    """A `while`, `do` or `for` loop."""
    condition, body = part(node, "condition"), _body(node)
    breaks: list[Slots] = []

    def one_round() -> None:
        if node.type == "do_statement":
            _round(machine, body, breaks)
        goes_on = machine.run(condition) if condition else True
        machine.choose(goes_on, lambda: None, partial(machine.jump, breaks))
        if node.type != "do_statement":
            _round(machine, body, breaks)
        machine.run(part(node, "update"))

    machine.run(part(node, "initialize"))
    _repeat(machine, breaks, one_round)


def _foreach(machine: Machine, node: Node) -> None:
    source, target, *_ = parts(node)
    *key_target, value_target = parts(target) if target.type == "pair" else [target]
    array, body = machine.run(source), _body(node)
    breaks: list[Slots] = []

    def visit(key: Any, value: Any) -> None:
        assign(machine, value_target, value)
        if key_target:
            assign(machine, key_target[0], key)
        _round(machine, body, breaks)

    def visit_all() -> None:
        for key, value in array.items() if isinstance(array, dict) else ():
            machine.choose(truth(value) if is_doubtful(value) else True, partial(visit, key, value), lambda: None)

    if isinstance(array, Unknown):
        visit_any = partial(visit, unknown_in(array), unknown_in(array))
        _repeat(machine, breaks, lambda: machine.choose(array, visit_any, partial(machine.jump, breaks)))
    else:
        machine.land(breaks, visit_all)


def _body(loop: Node) -> list[Node]:
    if loop.type == "for_statement" or (loop.type == "foreach_statement" and not part(loop, "body")):
        head_ends = next(child.end_byte for child in loop.children if child.type == ")")
        return [child for child in parts(loop) if child.start_byte >= head_ends]
    return loop.children_by_field_name("body")


def _leave_loop(machine: Machine, node: Node) -> NoReturn:
    levels = machine.run(parts(node)[0]) if parts(node) else 1
    if type(levels) is not int or not 1 <= levels <= len(machine.frame.loops):
        machine.exit()
    machine.jump(machine.frame.loops[-levels][node.type == "continue_statement"])


def _return(machine: Machine, node: Node) -> NoReturn:
    machine.jump(machine.frame.returns, machine.run(next(iter(parts(node)), None)))


def _try(machine: Machine, node: Node) -> None:
    """If the block met anything that might throw, its handlers are followed as well."""
    handlers = [part(clause, "body") for clause in parts(node) if clause.type == "catch_clause"]
    before, surprises = machine.snapshot(), machine.surprises
    ends: list[Slots] = []
    machine.collect(ends, partial(machine.run, part(node, "body")))
    if machine.surprises > surprises:
        machine.snapshot(machine.unknown("the try block"))
        machine.join([before, dict(machine.slots), *map(dict, ends)])
        interrupted = machine.slots
        for handler in handlers:
            machine.slots = dict(interrupted)
            machine.collect(ends, partial(machine.run, handler))
    machine.join(ends)
    _run_all(machine, (parts(clause)[0] for clause in parts(node) if clause.type == "finally_clause"))


def _namespace(machine: Machine, node: Node) -> None:
    machine.frame.source.namespaced = part(node, "name") is not None
    machine.run(part(node, "body"))


def _use(machine: Machine, node: Node) -> None:
    group = part(node, "body")
    prefix = text(parts(node)[0]) + "\\" if group else ""
    for clause in parts(group or node):
        name = prefix + text(next(iter(parts(clause)), None))
        alias = text(part(clause, "alias")) or name.rpartition("\\")[2]
        machine.frame.source.aliases[alias.lower()] = name.lower().lstrip("\\")


RULES: dict[str, Rule] = {
    "compound_statement": _block,
    "colon_block": _block,
    "expression_statement": _block,
    "echo_statement": _block,
    "empty_statement": _block,
    "declare_statement": lambda machine, node: _run_all(machine, parts(node)[1:]),
    "goto_statement": lambda machine, node: machine.refuse("uses goto"),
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
    "exit_statement": lambda machine, node: machine.exit(),
    "throw_expression": lambda machine, node: machine.exit(),
    "try_statement": _try,
    "namespace_definition": _namespace,
    "namespace_use_declaration": _use,
}

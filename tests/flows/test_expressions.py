import ast
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuety.flows import limits, templates
from queuety.flows.expressions import ExpressionError, Scope, parse
from queuety.flows.reading import Findings
from queuety.values.errors import InvalidArgument

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

NAMES = {"n": 3, "s": "héllo", "xs": [1, 2, 3], "o": {"items": [{"_id": 7}], "keys": {}, "a-b": None}}
STEPS = {"A": {"output": {"n": 1}, "status": "success"}}


def value_of(source, **names):
    return parse(source).evaluate(Scope(NAMES | names, STEPS))


def filled(template, **names):
    findings = Findings()
    compiled = findings.template(template, ())
    if findings.errors:
        raise ExpressionError(findings.errors[0].message)
    return templates.resolve(compiled, Scope(NAMES | names, STEPS), what="params")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[true, false, null, True, None]", [True, False, None, True, None]),
        ("1 + n * 2 - -1", 8),
        ("7 / 2", 3.5),
        ("7 % n", 1),
        ("1 < n <= 3 != 4", True),
        ("not xs or s", "héllo"),
        ("false and missing", False),
        ("2 in xs and 'll' in s and 'keys' in o and 9 not in (1, 2)", True),
        ("len(xs) + len(s) + len(o)", 11),
        ("xs[-1] + o.items[0]._id", 10),
        ("o.keys", {}),
        ("o['a-b']", None),
        ("{'k': xs + [4], 'r': 'ab' * 2}", {"k": [1, 2, 3, 4], "r": "abab"}),
        ("steps.A.output.n + steps['A'].output['n']", 2),
        ("['A' in steps, 'B' in steps]", [True, False]),
    ],
)
def test_the_grammar(source, expected):
    assert json.dumps(value_of(source)) == json.dumps(expected)


@pytest.mark.parametrize(
    "source",
    [
        *("", "n +", "n = 1", "n; n", "import os", "9 ** 9", "1 << 9", "n // 2", "n is null", "~n", "xs[1:]"),
        *("s.upper()", "open('x')", "len(xs, 1)", "len(*xs)", "len(x=1)", "lambda: 1", "[x for x in xs]"),
        *(
            "f'{n}'",
            "b'x'",
            "1j",
            "...",
            "1e999",
            "9" * 20,
            "'\\ud800'",
            "{1, 2}",
            "{**o}",
            "[*xs]",
            "(n := 1)",
        ),
        *("1 if n else 2", "\0", "\ud800", "-" * 51 + "1", "(" * 400 + "1" + ")" * 400, "n" * 1001),
    ],
    ids=lambda source: ascii(source[:20]),
)
def test_everything_else_is_refused_when_parsed(source):
    with pytest.raises(ExpressionError, match="is not an expression"):
        parse(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing", 'no variable "missing"'),
        ("len", 'no variable "len"'),
        ("o.values", 'no key "values"'),
        ("s.__class__", 'text has no key "__class__"'),
        ("steps.__class__", "has no finished visit"),
        ("xs[3]", "no index 3"),
        ("xs[true]", "a list has no member named by a boolean"),
        ("n / 0", "divides by zero"),
        ("s + 1", "does not work on text and a number"),
        ("'%999999999d' % 1", "does not work on text"),
        ("len(n)", "a number has no length"),
        ("{1: 2}", "must be text"),
        ("9223372036854775807 + 1", "too large"),
        ("1e308 * 10", "too large"),
        ("'a' * 999999999999", "too much data"),
        ("[[0] * 9999] * 9999", "too much data"),
    ],
)
def test_an_expression_without_a_value_says_why(source, cause):
    with pytest.raises(ExpressionError, match=cause):
        value_of(source)


def test_work_is_bounded_over_all_the_expressions_of_a_template():
    big = "x" * 900_000
    assert filled(["{{big == big}}"], big=big) == [True]
    with pytest.raises(ExpressionError, match="too much data"):
        filled(["{{big == big}}"] * 3, big=big)


@pytest.mark.parametrize("template", [["{{big}}"] * 5000, "{{big}}" * 5000, "{{[" + "big," * 200 + "]}}!"], ids=len)
def test_references_to_one_value_cannot_build_a_huge_one(template):
    with pytest.raises(InvalidArgument, match=r"1,000,000 bytes|too long"):
        filled(template, big="x" * 900_000)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ xs }}", [1, 2, 3]),
        (" {{n}}", " 3"),
        ("{{n}}{{n}}", "33"),
        ("{{s}}: {{ [true, null, 1.5, s] }}", 'héllo: [true,null,1.5,"héllo"]'),
        ("{{ {'a': {'b': '}}'}} }}", {"a": {"b": "}}"}}),
        ("{{'{{'}}n}}", "{{n}}"),
        ({"{{n}}": [{"deep": "{{n}}"}, {}]}, {"{{n}}": [{"deep": 3}, {}]}),
    ],
)
def test_templates(template, expected):
    assert filled(template) == expected


@pytest.mark.parametrize("template", ["{{n", "{{n}", "{{'n}}", "a {{}} b"])
def test_a_broken_template_is_an_error(template):
    with pytest.raises(ExpressionError):
        filled(template)


@given(st.text() | st.sampled_from(["{{n}}", "{{ missing }}"]))
def test_values_are_never_evaluated_again(text):
    assert filled(["{{v}}", "<{{v}}>"], v=text) == [text, f"<{text}>"]


_ATOMS = [
    *NAMES,
    "big",
    "wide",
    "steps",
    "len",
    "true",
    "null",
    "0",
    "2",
    "-1",
    "0.5",
    "999999",
    "9e307",
    "'%9999999s'",
]
_KEYS = ["__class__", "__dict__", "__globals__", "_flow", "items", "keys", "real", "format", "A", "output"]
_SIGNS = ["+", "-", "*", "*", "/", "%", "==", "<", "in", "not in", "and", "or", "**"]


def _combined(parts):
    return st.one_of(
        st.builds("({} {} {})".format, parts, st.sampled_from(_SIGNS), parts),
        st.builds("({}).{}".format, parts, st.sampled_from(_KEYS)),
        st.builds(
            str.format,
            st.sampled_from(["{}[{}]", "[{}, {}]", "{{'a': {}, 'b': {}}}", "{}({})"]),
            parts,
            parts,
        ),
        st.builds(str.format, st.sampled_from(["len({})", "(not {})", "(-{})", "({} * 999999)"]), parts),
    )


_LARGE = {"big": "x" * 900_000, "wide": [[0] * 100] * 100}


@given(st.recursive(st.sampled_from(_ATOMS), _combined, max_leaves=12))
def test_any_expression_gives_json_or_an_error_in_bounded_memory(source):
    tracemalloc.start()
    try:
        value = value_of(source, **_LARGE)
    except ExpressionError:
        value = None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30 * limits.MAX_EXPRESSION_WORK
    json.dumps(value, allow_nan=False)


@given(st.text() | st.text("ns.xo[](){}'\"\\+*-,:019 "))
def test_whatever_parses_has_no_loop_and_no_call_but_len(source):
    try:
        tree = parse(source).tree
    except ExpressionError:
        return
    for part in ast.walk(tree):
        assert not isinstance(part, (ast.comprehension, ast.Lambda, ast.Pow, ast.LShift, ast.JoinedStr))
        assert not isinstance(part, ast.Call) or part.func.id == "len"


_numbers = st.recursive(
    st.integers(1, 50).map(str),
    lambda parts: st.builds(
        "({} {} {})".format, parts, st.sampled_from(["+", "-", "*", "<", "==", "and", "or"]), parts
    ),
    max_leaves=8,
)


@given(_numbers)
def test_arithmetic_and_logic_agree_with_python(source):
    assert repr(value_of(source)) == repr(eval(source))

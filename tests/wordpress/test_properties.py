"""Any file gives a site or a clear error, within the limits, and what is known is what PHP gives."""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from queuety.compat.wordpress import read_site
from queuety.compat.wordpress.php import builtins, interpreter, system
from queuety.values.errors import ConfigurationError
from tests.support.php import needs_php
from tests.wordpress.files import SITES, ask_php, write, write_site
from tests.wordpress.test_bedrock import APPLICATION, BEDROCK
from tests.wordpress.test_language import KNOWN, UNKNOWN


def fill(template, *strategies):
    return st.tuples(*strategies).map(lambda values: template % values)


variables = st.sampled_from(["$x", "$y", "$y['k']"])
ATOMS = """
0 1 2 -3 1.5 '' '0' '1' '01' 'a' 'a:b' '/a/b/' '2x' true false null [] [1,'k'=>'a']
$x $y $y['k'] "a$x" coin(0) coin(1) defined('A') isset($x) empty($y)
"""
OPERATORS = ". + - * | == != === !== < >= && || and or ?? ?:"
atoms, operators = st.sampled_from(ATOMS.split()), st.sampled_from(OPERATORS.split())
expressions = st.recursive(
    atoms,
    lambda inner: st.one_of(
        fill("%s %s %s", inner, operators, inner),
        fill("(%s)", inner),
        fill("%s %s", st.sampled_from(["!", "-", "@", "(int)", "(string)", "(bool)", "(array)"]), inner),
        fill("(%s ? %s : %s)", inner, inner, inner),
        fill("%s = %s", variables, inner),
        fill(
            "%s(%s)",
            st.sampled_from(sorted(builtins.FUNCTIONS)),
            st.lists(inner, min_size=1, max_size=3).map(",".join),
        ),
    ),
    max_leaves=5,
)
conditions = st.sampled_from(["coin(0)", "coin(1)"]) | expressions
statements = st.recursive(
    st.one_of(
        fill("%s %s %s;", variables, st.sampled_from(["=", "=", ".=", "??=", "+="]), expressions),
        fill("define('%s', %s);", st.sampled_from(["A", "QUEUETY_X"]), expressions),
        fill("if (%s) %s;", conditions, st.sampled_from(["exit", "unset($x)", "$x++", "$y[] = 1"])),
    ),
    lambda inner: st.one_of(
        fill("%s %s", inner, inner),
        fill("if (%s) { %s } elseif (%s) { %s }", conditions, inner, conditions, inner),
        fill("if (%s) { %s } else { %s }", conditions, inner, inner),
        fill("switch (%s) { case 1: %s default: %s break; case 'a': %s }", conditions, inner, inner, inner),
        fill("foreach (%s as $x) { if (%s) continue; %s }", expressions, conditions, inner),
        fill("foreach ([1, 2] as $i) { %s if (%s) break; }", inner, conditions),
        fill("(function () { global $x; if (%s) return; %s })();", conditions, inner),
    ),
    max_leaves=5,
)

SAMPLES = [path.read_bytes() for path in sorted(SITES.rglob("*.php"))] + [APPLICATION.encode()]
SAMPLES += [f"<?php {code}".encode() for code, _ in KNOWN + UNKNOWN]
WORDS = sorted({word for sample in SAMPLES for word in sample.split()} | {f"{n}(".encode() for n in system.FUNCTIONS})


@st.composite
def damaged(draw, samples):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        patch = draw(st.sampled_from(WORDS) | atoms.map(str.encode) | st.binary(max_size=2))
        data = data[:start] + patch + data[start + draw(st.integers(0, 8)) :]
    return data


def assert_site_or_error(files):
    with tempfile.TemporaryDirectory() as folder:
        try:
            site = read_site(write(Path(folder), files), environ={})
        except ConfigurationError as error:
            assert str(error).isprintable()
        else:
            assert site.url().startswith("mysql://")


@pytest.mark.fuzz
@given(st.binary() | damaged(SAMPLES) | statements.map(lambda code: f"<?php {code}"))
def test_any_file_gives_a_site_or_an_error(content):
    assert_site_or_error({"wp-config.php": content})


@pytest.mark.fuzz
@given(st.binary() | damaged([(SITES / "14-bedrock" / ".env").read_bytes()]))
def test_any_env_file_gives_a_site_or_an_error(content):
    assert_site_or_error({**BEDROCK, ".env": content})


@pytest.mark.fuzz
@given(st.binary(), st.sampled_from(["single", "double"]))
def test_any_password_survives_quoting(password, quotes):
    if quotes == "single":
        literal = b"'" + password.replace(b"\\", b"\\\\").replace(b"'", b"\\'") + b"'"
    else:
        literal = b'"' + b"".join(b"\\x%02x" % byte for byte in password) + b'"'
    with tempfile.TemporaryDirectory() as folder:
        write_site(Path(folder), "require 'p.php';", {"p.php": b"<?php const DB_PASSWORD = %s;" % literal})
        assert read_site(folder).password.encode(errors="surrogateescape") == password


@needs_php
@pytest.mark.fuzz
@given(statements)
def test_what_is_known_is_what_php_gives_however_the_unknown_falls(code):
    # Composer's autoloader is never followed, so only PHP learns what coin() gives.
    coin = {"vendor/autoload.php": "<?php function coin($n) { return (int) getenv('COINS')[$n]; }"}
    with tempfile.TemporaryDirectory() as name:
        code = f"require 'vendor/autoload.php'; {code} define('QUEUETY_X', [$x, $y, defined('A')]);"
        folder = write_site(Path(name), code, coin)
        try:
            known = json.loads(json.dumps(read_site(folder, environ={}).constants["QUEUETY_X"]))
        except (ConfigurationError, KeyError):
            event("unknown")
            return
        for coins in itertools.product("01", repeat=2) if "coin(" in code else ["00"]:
            assert repr(ask_php(folder, {"COINS": "".join(coins)})) in (repr([known]), "[]")


PATTERN_PIECES = r"a b : . ^ $ | ( ) * + ? [ ] [^ - \. \- \d \w \s \b { } 1 , (?: / \/"


@needs_php
@pytest.mark.fuzz
@given(
    st.lists(st.lists(st.sampled_from(PATTERN_PIECES.split()), max_size=5).map("".join), min_size=20, max_size=20),
    st.text("abA:.-1 \n", max_size=6),
    st.sampled_from(["", "x", "$1", r"\1:"]),
)
def test_a_pattern_gives_what_php_gives_or_is_unknown(patterns, subject, replacement):
    calls = [f"preg_replace('/{pattern}/i', '{replacement}', '{subject}')" for pattern in patterns]
    code = "".join(f"define('QUEUETY_{index}', {call});" for index, call in enumerate(calls))
    with tempfile.TemporaryDirectory() as name:
        folder = write_site(Path(name), f"{code} define('QUEUETY_X', [{','.join(calls)}]);")
        known, [expected] = read_site(folder, environ={}).constants, ask_php(folder, {})
    for index, value in enumerate(expected):
        assert known.get(f"QUEUETY_{index}", value) == value, calls[index]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("while (true) {}", "more than 5,000 steps"),
        ("$a = [1]; while (true) $a = [$a, $a];", "more than 5,000 steps"),
        ("function f($n) { if ($n) { f($n - 1); f($n - 1); } } f(20);", "nested more than|5,000 steps"),
        ("$a = 'ab'; while (true) $a .= $a;", "more than 262,144 bytes|5,000 steps"),
        ("$a = []; while (true) $a = [$a];", "120 levels"),
        ("$a" + "[1]" * 500 + " = 1;", "120 levels"),
        ("$s = '" + "a" * 9000 + "'; $a = \"" + "${s}" * 5000 + '";', "more than 5,000 steps"),
        ("function f() { f(); } f();", "nested more than 120 levels"),
        ("$a = " + "(" * 5000 + "1" + ")" * 5000 + ";", "nested more than 120 levels"),
        ("include 'self.php';", "nested more than 120 levels|nested too deeply"),
        ("#" * 300_000, "larger than the limit of 262,144 bytes"),
        ("a: goto a;", "uses goto"),
    ],
    ids=lambda value: value[:30],
)
def test_limits(tmp_path, monkeypatch, code, message):
    monkeypatch.setattr(interpreter, "MAX_STEPS", 5000)
    with pytest.raises(ConfigurationError, match=message):
        read_site(write_site(tmp_path, code, {"self.php": "<?php include __FILE__;"}), environ={})

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuety.values import textfile
from queuety.values.errors import InvalidArgument
from queuety.values.textfile import parse_json, read_document

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_encoding_and_line_ending_reads_alike(tmp_path, encoding, mark, newline):
    text = '{\n"z": "Zoë 日本語 😀",\n"a": {}\n}\n'
    path = tmp_path / "flow.json"
    path.write_bytes((mark + text.replace("\n", newline)).encode(encoding))
    assert list(read_document(path, what="flow", max_bytes=1000).items()) == [("z", "Zoë 日本語 😀"), ("a", {})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x" * 11, "larger than the limit of 10 bytes"),
        (b"a\ncaf\xe9", "not valid UTF-8 text at line 2. Save it as UTF-8"),
        (b"\xff\xfea\0b", "not valid UTF-16-LE"),
        (b"[1,2]\0", "not valid JSON at line 1, column 6"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
    ],
)
def test_unusable_content_is_named(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InvalidArgument, match=message):
        read_document(tmp_path / "f", what="flow", max_bytes=10)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), (".", "is a folder"), ("a\0b", "cannot be read"), ("x" * 999, "too long")],
    ids=["absent", "folder", "nul", "long"],
)
def test_unusable_paths_are_named(tmp_path, name, message):
    with pytest.raises(InvalidArgument, match=f"The flow .*{message}"):
        read_document(tmp_path / name, what="flow", max_bytes=10)


def test_a_pipe_with_no_writer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "PIPE_WAIT_SECONDS", 0)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidArgument, match="nothing writes"):
        read_document(tmp_path / "pipe", what="flow", max_bytes=10)


def test_standard_input_is_read_to_its_end():
    program = (
        "from queuety.values import textfile; textfile.PIPE_WAIT_SECONDS = 0;"
        "print(len(textfile.read_bytes('/dev/stdin', what='flow', max_bytes=10**6)))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=b"x" * 300_000)
    assert int(output) == 300_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ('{\n "a": 1\n "b": 2}', "line 3, column 2: Expecting ','"),
        ('["a', "line 1, column 2: Unterminated string."),
        ("[\n NaN]", "NaN is not a number"),
        ("// note\n{}", "line 1, column 1: .*no comments"),
        ('{"a": 1,\n}', "trailing comma|commas before a closing bracket"),
        ("-Infinity", "-Infinity is not"),
        ("[1e999]", "1e999 is too large"),
        ("9" * 10**6, "too large"),
        ("[" * 10**6, "nested too deeply"),
        ('[{"a": 1, "next": 2, "b": 3, "n\\u0065xt": 2}]', "the key 'next' more than once"),
        ('"\\ud83d"', "half of a surrogate pair"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_json_is_refused_with_its_cause(text, message):
    with pytest.raises(InvalidArgument, match=message):
        parse_json(text, "flow")


def test_limits_do_not_apply_inside_strings():
    value = ['"' + "[" * 600, "NaN", "9" * 500, "\\ud83d", "😀"]
    assert parse_json(json.dumps(value), "flow") == value


@pytest.mark.fuzz
@given(st.binary() | st.text('[]{}",:\\ud8019e.-NaInfity \n').map(str.encode))
def test_any_bytes_give_a_storable_value_or_a_clear_error(data):
    with suppress(InvalidArgument):
        value = parse_json(data, "flow")
        assert json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) == value

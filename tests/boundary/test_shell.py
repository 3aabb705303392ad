import subprocess
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealspan.boundary import BoundaryError
from sealspan.boundary.shell import fill

AWKWARD = st.text(st.sampled_from(list("ab \t\n'\"`$\\;&|<>(){}[]*?~#!=,.-é")), max_size=12)


@settings(max_examples=60)
@given(st.lists(AWKWARD, min_size=1, max_size=4), AWKWARD)
def test_a_real_shell_gets_each_argument_as_it_was_given(words, suffix):
    command = fill("printf '%s\\0' {words} --name={suffix}", {"words": words, "suffix": suffix})
    output = subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout.decode()
    assert output.split("\0")[:-1] == [*words, f"--name={suffix}"]


def test_a_number_before_a_redirection_stays_a_word():
    command = fill("echo {path} {n}>&2", {"path": PurePosixPath("/a b"), "n": 1})
    assert subprocess.run(["sh", "-c", command], capture_output=True).stderr == b"/a b 1\n"


def test_the_shells_own_braces_are_left_alone():
    template = "ps | awk '{print}' > ${HOME}/{name}; find . -exec ls {} +"
    assert fill(template, {"name": "a b"}) == "ps | awk '{print}' > ${HOME}/'a b'; find . -exec ls {} +"


def test_an_argument_is_not_filled_in_again_or_read_as_an_assignment():
    assert fill("{a} {b} {n}", {"a": "PATH=.", "b": "{a}", "n": 3}) == "'PATH=.' '{a}' 3"


@pytest.mark.parametrize(
    "template",
    [
        'echo "{x}"',
        "sh -c 'echo {x}'",
        "echo \\{x}",
        "echo `echo {x}`",
        'echo "$(echo "{x}")"',
        "echo $(({x}))",
        "echo ${y:-{x}}",
        "cat <<END\n{x}\nEND",
        "true # {x}",
    ],
)
def test_a_place_where_quoting_would_not_hold_is_refused(template):
    with pytest.raises(BoundaryError, match="quoting would not hold"):
        fill(template, {"x": "value"})


@pytest.mark.parametrize(
    ("template", "arguments", "cause"),
    [
        ("echo {x}", {}, "no argument"),
        ("echo", {"x": "a"}, "no place"),
        ("echo {x}", {"x": "\0"}, "NUL"),
        (" ", {}, "empty"),
        ("echo {x}", {"x": b"bytes"}, "{x} must be text"),
        ("echo {x}", {"x": [None]}, "{x} must be text"),
    ],
)
def test_mistakes_are_named(template, arguments, cause):
    with pytest.raises(BoundaryError, match=cause):
        fill(template, arguments)

"""A page that is wrong fails."""

import pytest

from docs.reader import Reader
from docs.transcript import Transcript
from support import Box
from support.manual import Block


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("console", "$ echo one\ntwo\n", "but this came:\none"),
        ("console", "$ echo one\n", "but this came:\none"),
        ("console", "$ false\n$ echo $?\n0\n", "but this came:\n1"),
        ("console", "$ false\n", "exited with 1"),
        ("sh", "true\ntenure run \\\n  --no-such-flag true\ntrue\n", "exited with 125"),
        ("python", "print(1)\n", "no test runs this block"),
        ("", "tenure ls\n", "no test runs this block"),
    ],
)
def test_a_wrong_block(box: Box, language: str, text: str, complaint: str) -> None:
    with pytest.raises(AssertionError, match=complaint):
        Reader(box, box.dir).follow([Block("page.md", 1, "Heading", language, None, text)])


def test_an_example_stands_for_one_real_value() -> None:
    transcript = Transcript("/tmp/home")
    assert transcript.matches("k3f9x2abq7  23817  2s  19M  /home/ada", "aaaaaaaaaa 20001 0.5s 1.1G /tmp/home")
    assert transcript.to_type("curl localhost:23817") == "curl localhost:20001"
    assert not transcript.matches("23817", "20002")
    assert not transcript.matches("24000", "20001")
    assert not transcript.matches("k3f9x2abq7", "bbbbbbbbbb")
    assert not transcript.matches("8000", "8001")


def test_dots_stand_for_what_is_left_out() -> None:
    transcript = Transcript("/tmp/home")
    assert transcript.matches("a\n...\nd ...", "a\nb\nc\nd e")
    assert not transcript.matches("a ...", "a b\nc")
    assert not transcript.matches("...\nd", "a\nb")

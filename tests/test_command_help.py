"""What a new user types first."""

import pytest

from support import fixture
from test_command import RUN, installed, piped, pytestmark, rows, screen  # noqa: F401


@pytest.mark.parametrize("command", [[], ["diff"], ["run"]])
def test_help_is_a_word_too(command):
    lines = screen("help", *command)
    assert lines == screen(*command, "--help") and lines[0].startswith("usage: sqlite-tensors")


def test_a_recipe_explains_itself():
    lines = screen("run", "dead_units", "--help")
    assert lines[0] == "dead_units axis= source= [ratio=]" and "0 in PyTorch" in " ".join(lines)


@pytest.mark.parametrize("words, hint", [
    ([], "such as `summary SOURCE`"), (["stat", RUN], "did you mean stats?"),
    (["run", "largest_tensors", RUN], "as in source="),
    (["diff", RUN, RUN, "--tolerance", "x"], "1e-5 or 1%"),
    (["ls", RUN, "--where", "role=model"], "single quotes")])
def test_a_mistake_gets_a_hint(words, hint):
    assert hint in piped(*words, status=2)


def test_summary_takes_what_a_shell_expands():
    sources = [f"{RUN}/ckpt-1.index", f"{RUN}/ckpt-1.data-00000-of-00001", fixture("lora/llama")]
    assert [row["parameters"] for row in rows("summary", *sources)] == [250, 920]

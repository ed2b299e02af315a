"""The examples in the README and the manual run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from tiers import sweep

from warpenvs.cli import _parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


WITH_EXAMPLES = [page for page in PAGES if blocks(page, "python")]
# Their examples compile kernels, or start processes, that no other test needs.
COSTLY = {"custom-tasks.md", "gradients-tutorial.md", "gradients.md", "physics.md", "randomization.md"}
COSTLY |= {"trainers.md", "training.md"}
EXAMPLE_SWEEP = sweep(WITH_EXAMPLES, quick=[page for page in WITH_EXAMPLES if page.name not in COSTLY])


@pytest.mark.parametrize("page", EXAMPLE_SWEEP, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "xml"):
        Path(re.match(r"<!-- (\w+\.xml) -->", block)[1]).write_text(block)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


def test_commands_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [found[1] for line in lines if (found := re.search(r"(?:^|/)warpenvs (.*)", line))]
    assert commands
    for command in commands:
        _parser().parse_args(shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert "://" in target or (page.parent / target).exists(), target

"""Every Python example of the manual runs, its commands and sweep files are valid, and every link leads somewhere."""

import inspect
import re
import runpy
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pytest
from own_shaders import RELU

from workbench.cli import app
from workbench.cli.sweep_file import read_sweep_file
from workbench.studies.sweeps.grid import Grid

ROOT = Path(__file__).parents[2]
PAGES = {
    "_".join(page.relative_to(ROOT).with_suffix("").parts).removeprefix("docs_"): page
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each with blank lines before it, so that a traceback gives the page's line."""
    text = page.read_text("utf-8")
    blocks = (block for block in FENCE.finditer(text) if block[2] == "python")
    return ["\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3]) for block in blocks]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_the_examples_run(name, request):
    """A page's file in setups/ first makes what the page assumes that its reader has.

    If it has a function `prepare`, that is called with the pytest fixtures that it names.
    """
    names = {"__name__": "__main__"}
    if (setup := Path(__file__).with_name("setups") / f"{name}.py").exists():
        names |= runpy.run_path(str(setup), run_name="__main__")
    if prepare := names.get("prepare"):
        prepare(*map(request.getfixturevalue, inspect.signature(prepare).parameters))
    for example in examples(PAGES[name]):
        exec(compile(example, str(PAGES[name]), "exec"), names)


def blocks(*languages):
    found = (block for page in PAGES.values() for block in FENCE.finditer(page.read_text("utf-8")))
    return [block[3] for block in found if block[2] in languages]


def test_the_commands_have_flags_that_exist():
    lines = "".join(blocks("sh", "console", "")).replace("\\\n", "")
    commands = re.findall(r"^(?:\$ |\w+=\S+ )?workbench (.*)", lines, re.MULTILINE)
    assert commands
    for command in commands:
        app.parse_args(shlex.split(command, comments=True), exit_on_error=False)


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.partition("\n")[0])
def test_the_sweep_files_give_cases(text):
    square = np.ones((4, 4), np.float32)
    np.save("x.npy", square)
    np.savez("weights.npz", query=square)
    for name in re.findall(r"\w+\.comp", text):
        Path(name).write_text(RELU)
    Path("sweep.toml").write_text(text)
    assert len(Grid.of(**read_sweep_file(Path("sweep.toml")))) > 0


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"

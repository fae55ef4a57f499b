"""The docs' code and the examples run, and the docs' table of methods is the code's."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest

from bridge.api.routes import EVALUATORS, SOLVERS
from bridge.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


def test_the_commands_on_their_page_run():
    lines = re.findall(r"^\$ bridge (.*)", PAGES["command.md"], re.MULTILINE)
    assert [main(shlex.split(line)) for line in lines] == [0] * 8


@pytest.mark.parametrize("name", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_the_code_on_a_page_runs(name):
    exec(compile("\n".join(re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL)), name, "exec"), {})


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_runs(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def table_of_routes():
    def listed(names):
        return ", ".join(f"`{name}`" for name in names)

    lines = ["| problem | `solve` | on a GPU | `evaluate` |", "|---|---|---|---|"]
    for (kind, criterion), routes in SOLVERS.items():
        on_gpu = [name for name, route in routes.items() if route.gpu]
        cells = map(listed, (routes, on_gpu, EVALUATORS.get((kind, criterion), ())))
        lines.append(f"| {criterion} `{kind.__name__}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def test_the_table_of_methods_is_current():
    assert table_of_routes() in PAGES["methods.md"], table_of_routes()

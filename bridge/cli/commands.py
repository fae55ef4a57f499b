"""What each command does. Each returns whether its checks passed."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import bridge
from bridge.checks.pages import Page, document_of, to_json
from bridge.checks.summary import Summary
from bridge.cli.sources import controller_of, grid_of, problem_of
from bridge.core.errors import ModelError
from bridge.core.files import replacing, write_text
from bridge.core.text import text_table

PICTURES = "png", "svg", "pdf"


def run_solve(given: Namespace) -> bool:
    _check_targets(given)
    problem = problem_of(given)
    options = grid_of(given, problem) | ({"device": given.device} if given.device else {})
    solution = bridge.solve(problem, given.method, given.tol, time_limit=given.time_limit, **options)
    if given.output:
        bridge.save(solution, given.output)
    _show(given, [Summary(solution)])
    return True


def run_crosscheck(given: Namespace) -> bool:
    _check_targets(given)
    problem, limit = problem_of(given), {} if given.time_limit is None else {"time_limit": given.time_limit}
    report = bridge.crosscheck(problem, tol=given.tol, **grid_of(given, problem) | limit)
    _show(given, [report])
    return report.ok


def run_audit(given: Namespace) -> bool:
    _check_targets(given)
    problem = problem_of(given)
    controllers = {text: controller_of(text, problem) for text in given.controllers}
    league = bridge.audit(problem, controllers, starts=given.starts, **grid_of(given, problem))
    _show(given, [league] if len(league) > 1 else list(league.values()))
    return given.max_regret is None or all(
        each.regret <= given.max_regret and not each.violated for each in league.values()
    )


def run_convert(given: Namespace) -> bool:
    _check_targets(given)
    bridge.save(problem_of(given), given.target)
    return True


def run_models(given: Namespace) -> bool:
    functions = {name: getattr(bridge.models, name) for name in bridge.models.__all__}
    about = {
        name: " ".join((inspect.getdoc(each) or "").split("\n\n")[0].replace("`", "").split())
        for name, each in functions.items()
    }
    defaults = {
        name: {key: own.default for key, own in inspect.signature(each).parameters.items()}
        for name, each in functions.items()
    }
    if given.json:
        print(to_json({name: {"about": about[name], "parameters": defaults[name]} for name in functions}))
    else:
        print(
            text_table(
                ["model", "parameters", "what it is"],
                [(name, _cut(" ".join(defaults[name]), 32), _cut(about[name], 62)) for name in functions],
                "<<<",
            )
        )
    return True


def run_demo(given: Namespace) -> bool:
    from bridge.cli import demo

    _check_targets(given)
    with redirect_stdout(sys.stderr if given.json else sys.stdout):
        has_passed, pages, draw = demo.tell()
    _show(given, pages, draw)
    return has_passed


def _cut(text: str, width: int) -> str:
    import textwrap

    return textwrap.shorten(text, width, placeholder=" ...")


def _check_targets(given: Namespace) -> None:
    """Before the work, so that a slip does not waste it or overwrite an input."""
    if (picture := getattr(given, "plot", None)) and Path(picture).suffix[1:].lower() not in PICTURES:
        raise ModelError(f"--plot must end in one of {', '.join(f'.{each}' for each in PICTURES)}, but is {picture}.")
    inputs = [Path(each).resolve() for each in (getattr(given, "source", "."), *getattr(given, "controllers", ()))]
    for target in filter(None, (getattr(given, name, None) for name in ("output", "target", "plot", "html"))):
        if not Path(target).resolve().parent.is_dir():
            raise ModelError(f"{target} cannot be written: its folder does not exist.")
        if Path(target).resolve() in inputs:
            raise ModelError(f"{target} is an input, and would be overwritten. Choose another name.")


def _show(given: Namespace, pages: Sequence[Page], draw: Callable[[Any], object] | None = None) -> None:
    """Files come first, since printing ends if its reader does."""
    if given.html:
        write_text(given.html, document_of(pages))
    if given.plot:
        from matplotlib.figure import Figure

        drawings = [drawing for page in pages for drawing in page._drawings()]
        count = 3 if draw else max(1, len(drawings))
        figure = Figure(figsize=(4.6 * min(count, 3), 3.8 * -(-count // 3)), layout="constrained")
        for place, (caption, each) in enumerate([] if draw else drawings, 1):
            each(ax := figure.add_subplot(-(-count // 3), min(count, 3), place))
            ax.set_title(caption, fontsize="medium", parse_math=False)
        if draw:
            draw(figure)
        with replacing(given.plot) as file:
            figure.savefig(file, format=Path(given.plot).suffix[1:].lower(), dpi=100)
    if given.json:
        print(to_json(pages[0].to_dict() if len(pages) == 1 else [page.to_dict() for page in pages]))
    elif draw is None:
        print(*pages, sep="\n\n")

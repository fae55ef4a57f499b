"""The command's arguments."""

import json
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from typing import Any

from bridge import __version__

EPILOGUE = """examples:
  bridge solve stock.csv --discount 0.95 --output policy.csv
  bridge crosscheck forest --set n_states=10 --html report.html
  bridge audit stock.csv policy.csv --discount 0.95 --max-regret 0.1

exit codes: 0 done, 1 a check failed, 2 bad input, 3 no solution or not converged"""


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="bridge",
        description="Optimal control and reinforcement learning, with error bounds.",
        epilog=EPILOGUE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"bridge {__version__}")
    commands = root.add_subparsers(required=True, metavar="command", dest="command")
    problem, output, limits = _problem(), _output(), _limits()

    solve = commands.add_parser("solve", parents=[problem, limits, output], help="solve a problem")
    solve.add_argument("--method", default="auto")
    solve.add_argument("--device", choices=["cpu", "cuda"])
    solve.add_argument("-o", "--output", metavar="FILE", help="save the solution, as .csv, .tsv or .npz")
    commands.add_parser("crosscheck", parents=[problem, limits, output], help="solve it by every route, and compare")
    audit = commands.add_parser("audit", parents=[problem, output], help="say how far controllers are from optimal")
    audit.add_argument(
        "controllers",
        nargs="+",
        metavar="controller",
        help="a table of states and actions, a saved solution, a gain such as [[1,2]], or lqr",
    )
    audit.add_argument("--starts", type=_value, metavar="ROWS", help="for a plant, such as [[1,0],[0,1]]")
    audit.add_argument(
        "--max-regret", type=float, metavar="X", help="fail if a regret is larger, or a constraint is broken"
    )
    convert = commands.add_parser("convert", parents=[problem], help="write a problem in another format")
    convert.add_argument("target", help="a .csv, .tsv, .npz, .pomdp, .drn or .mat file")
    commands.add_parser("models", help="list the ready-made problems").add_argument("--json", action="store_true")
    commands.add_parser("demo", parents=[output], help="take one plant through LQR, MPC and the grid, and audit them")
    return root


def _problem() -> ArgumentParser:
    group = (own := ArgumentParser(add_help=False)).add_argument_group("the problem")
    group.add_argument("source", help="a file, or a name that `bridge models` lists")
    group.add_argument("--discount", type=float, metavar="X")
    group.add_argument("--horizon", type=_value, metavar="N")
    group.add_argument("--average", action="store_true", default=None, help="the long-run average of a step")
    group.add_argument(
        "--goal", action="append", metavar="STATE", help="a state that ends the episode, or a .drn label"
    )
    group.add_argument("--initial", metavar="STATE", help="the first state")
    group.add_argument(
        "--budget", action="append", type=_pair, metavar="NAME=LIMIT", help="a limit on a column of costs"
    )
    group.add_argument("--dt", type=float, metavar="X", help="an LQ's period, or 0 for continuous time")
    group.add_argument("--payoff", choices=["reward", "cost"])
    group.add_argument("--reward-model", metavar="NAME", help="of a .drn file")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark")
    group.add_argument("--encoding", metavar="NAME")
    group.add_argument(
        "--set", action="append", type=_pair, metavar="NAME=VALUE", help="a ready-made model's parameter"
    )
    group.add_argument("--grid", type=_value, metavar="AXES", help="a plant's grid, as [[lower,upper,points],...]")
    group.add_argument("--periodic", type=int, action="append", metavar="AXIS")
    return own


def _limits() -> ArgumentParser:
    own = ArgumentParser(add_help=False)
    own.add_argument("--tol", type=float, metavar="X")
    own.add_argument("--time-limit", type=float, metavar="SECONDS")
    return own


def _output() -> ArgumentParser:
    group = (own := ArgumentParser(add_help=False)).add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON")
    group.add_argument("--plot", metavar="FILE", help="draw the figures, as .png, .svg or .pdf")
    group.add_argument("--html", metavar="FILE", help="write one self-contained page")
    return own


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _pair(text: str) -> tuple[str, Any]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"expected NAME=VALUE, but found {text!r}")
    return name, _value(value)

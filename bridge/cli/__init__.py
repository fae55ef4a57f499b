"""The `bridge` command."""

import argparse
from collections.abc import Sequence

from bridge import __version__
from bridge.cli import demo


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 if a check failed, 2 for a mistake in the arguments and 130 after Ctrl-C."""
    parser = argparse.ArgumentParser(prog="bridge", description="Dynamic programming with proved error bounds.")
    parser.add_argument("--version", action="version", version=f"bridge {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser("demo", help="cross-check an MDP and an LQR, then solve a large maze").set_defaults(
        run=lambda: demo.tell()[0]
    )
    try:
        return 0 if parser.parse_args(arguments).run() else 1
    except KeyboardInterrupt:
        return 130

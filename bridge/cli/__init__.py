"""The `bridge` command. Nothing heavy is imported until the arguments have been read."""

import os
import sys
import warnings
from collections.abc import Sequence

from bridge.cli.arguments import parser
from bridge.core.errors import BridgeError, ConvergenceError, NoSolutionError

PASSED, CHECK_FAILED, BAD_INPUT, NO_ANSWER, INTERRUPTED = 0, 1, 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        given = parser().parse_args(arguments)
        from bridge.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"bridge: warning: {message}", file=sys.stderr)
            has_passed = getattr(commands, f"run_{given.command}")(given)
        sys.stdout.flush()
        return PASSED if has_passed else CHECK_FAILED
    except BridgeError as error:
        print(f"bridge: {error}", file=sys.stderr)
        return NO_ANSWER if isinstance(error, NoSolutionError | ConvergenceError) else BAD_INPUT
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PASSED
    except KeyboardInterrupt:
        return INTERRUPTED

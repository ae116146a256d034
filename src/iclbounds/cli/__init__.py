"""The `iclbounds` command: it parses, calls and prints."""

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from iclbounds.cli import (
    _audit_command,
    _bayes_command,
    _chain_command,
    _compare_command,
    _demo_command,
    _sample_command,
    _study_command,
    _verify_command,
)
from iclbounds.cli._common import notify
from iclbounds.core.errors import InputError, MissingExtraError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.core.version import __version__

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="iclbounds",
        description="Bounds on in-context learning, compared with measured losses.",
    )
    parser.add_argument("--version", action="version", version=f"iclbounds {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (
        _demo_command,
        _sample_command,
        _audit_command,
        _study_command,
        _compare_command,
        _chain_command,
        _bayes_command,
        _verify_command,
    ):
        name = module.NAME
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print only the result, as JSON")
        command.set_defaults(run=module.run)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    notify(f"iclbounds: warning: {message}")


def _drop_output() -> None:
    """Discard what could not be written, of which Python would complain again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 2 for bad input."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a prompt's letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = arguments.run(arguments)
        sys.stdout.flush()
    except (InputError, MissingExtraError) as error:
        notify(f"iclbounds: error: {error}")
        return 2
    except KeyboardInterrupt:
        notify("iclbounds: interrupted")
        return 130
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        notify(f"iclbounds: error: out of memory. {error}")
        return 2
    except BrokenPipeError:  # as under `| head`
        _drop_output()
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _drop_output()
        notify(f"iclbounds: error: cannot write {error.filename or 'the output'}: {error.strerror}")
        return 2
    return status

"""The command group, and the process around it."""

import gc
import logging
import os
import signal
import sys
import threading

import click

from octree_cli.cli import output, streams
from octree_cli.cli.commands import Commands, Group
from octree_cli.cli.errors import (
    BAD_DATA,
    BAD_USAGE,
    FAILED_TEST,
    SIGNALLED,
    USERS_ERRORS,
    message_of,
)
from octree_cli.runtime import progress
from octree_cli.runtime.errors import AlignmentError


@click.group(
    cls=Group,
    commands=Commands(),
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": lambda word: word.replace("neighbor", "neighbour").replace(
            "color", "colour"
        ),
    },
    epilog="Example: octree build cloud.ply -d 10 && octree neighbours out.npz --node 42",
)
@click.version_option(package_name="octree-cli")
def octree() -> None:
    """Exact linear octrees with 27-neighbour tables from point clouds, on the GPU or the CPU."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        return octree.main(arguments, prog_name="octree", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_USAGE
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "octree"
        output.note(f"{error.format_message()} (see {command} --help)")
        return BAD_USAGE
    except click.Abort:
        return SIGNALLED + signal.SIGINT
    except USERS_ERRORS as error:
        output.note(message_of(error))
        return FAILED_TEST if isinstance(error, AlignmentError) else BAD_DATA


def main() -> None:
    streams.stand_in_for_closed()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Leave by an exception, so that an unfinished output is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    logger = logging.getLogger("octree_cli")
    logger.addHandler(output.NoteHandler())
    logger.setLevel(logging.INFO)
    # Dask's errors also arrive as exceptions, and Ctrl-C can trip a callback in its event loop.
    for name in ("distributed.client", "tornado.application"):
        logging.getLogger(name).disabled = True
    sys.unraisablehook = _interrupt_again
    if sys.stderr.isatty():
        progress.display.set(output.progress_bar)
    trim_start_up()
    code = run()
    gc.freeze()  # spares a last search for cycles
    sys.exit(code)


def _interrupt_again(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that lands in a finalizer."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def trim_start_up() -> None:
    """Imports are most of a small job's time. These settings are safe in a process of our own."""
    # numba and CuPy make a great many objects, all of which live to the end.
    gc.set_threshold(200_000)
    # laspy would import it to read COPC over HTTP, which no command does.
    sys.modules.setdefault("requests", None)  # type: ignore[arg-type]
    # No command needs much of BLAS, so its threads need not be started.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The driver's eight queues to the card would add 0.1 s to starting and leaving.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")

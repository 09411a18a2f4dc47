"""The errors that a user can cause, as messages and exit codes."""

from octree_cli.cli.options import as_flag
from octree_cli.runtime.errors import OctreeError

BAD_DATA, BAD_USAGE, FAILED_TEST, SIGNALLED = 1, 2, 3, 128

USERS_ERRORS = OctreeError, OSError, MemoryError, EOFError


def message_of(error: Exception) -> str:
    if isinstance(error, OctreeError):
        return error.text(as_flag)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, EOFError):
        return f"a file ended too soon: {error}"
    return f"out of memory. {error}"

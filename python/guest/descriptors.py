"""Moves a replayed block's open files from the host's overlay to the workspace."""

from __future__ import annotations

import fcntl
import gc
import os
import resource
import stat
from contextlib import suppress


def list_descriptors() -> list[dict[str, int]]:
    """Describes each descriptor of a regular file."""
    descriptors = []
    for fd in range(resource.getrlimit(resource.RLIMIT_NOFILE)[0]):
        try:
            info = os.fstat(fd)
        except OSError:
            continue
        if stat.S_ISREG(info.st_mode):
            flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
            descriptors.append({"fd": fd, "device": info.st_dev, "inode": info.st_ino, "flags": flags})
    return descriptors


def close_databases(workspace: str) -> None:
    """Closes the SQLite connections to files in workspace, which after a replay refer to the overlay's copies."""
    import sqlite3

    for connection in (item for item in gc.get_objects() if issubclass(type(item), sqlite3.Connection)):
        with suppress(sqlite3.Error):  # it is closed, or belongs to another thread
            cursor = sqlite3.Cursor(connection)  # which has no row_factory
            if any(os.fsdecode(row[2]).startswith(workspace) for row in list(cursor.execute("pragma database_list"))):
                connection.close()


def rebind_descriptor(target_fd: int, source_fd: int) -> None:
    """Makes target_fd refer to the file of source_fd, at the same offset, and closes source_fd."""
    os.lseek(source_fd, os.lseek(target_fd, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(source_fd, target_fd, inheritable=False)
    os.close(source_fd)

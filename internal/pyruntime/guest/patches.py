"""Forwards Python's file functions to the host, where system calls cannot be intercepted.

This is not a security boundary: the kernel denies an operation that bypasses it.
"""

from __future__ import annotations

import builtins
import errno
import io
import os
import posix
import sys
import time
from importlib.machinery import SourceFileLoader, SourcelessFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Union

    Path = Union[str, bytes, os.PathLike[str]]

    # boot.py provides these.
    confined: bool = True

    def after_import(name: str, callback: Callable[[Any], None]) -> None: ...
    def call_host(*fields: bytes) -> tuple[int, int]: ...
    def patch_function(owner: object, name: str, function: Callable[..., object]) -> None: ...


STATUS_NOT_SERVED = 255
original_open = io.open


def get_descriptor_path(fd: int) -> bytes:
    if sys.platform == "darwin":
        import fcntl

        return fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")
    return os.readlink(b"/proc/self/fd/%d" % fd)


def make_absolute(path: Path, dir_fd: int | None) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("embedded null byte")
    if not name or name.startswith(b"/"):
        return name
    base = os.getcwdb() if dir_fd is None else get_descriptor_path(dir_fd)
    return base + b"/" + name


def forward_request(
    operation: bytes,
    path: Path,
    dir_fd: int | None,
    flags: int = 0,
    mode: int = 0,
    new_path: Path | None = None,
    new_dir_fd: int | None = None,
    argument: bytes = b"",
) -> int | None:
    """Returns a descriptor or -1 if the host executed the operation, and None if the caller must."""
    target = argument if new_path is None else make_absolute(new_path, new_dir_fd)
    status, fd = call_host(operation, make_absolute(path, dir_fd), target, b"%d" % flags, b"%d" % mode)
    if status == STATUS_NOT_SERVED:
        return None
    if status == 0 and operation == b"open" and fd < 0:
        status = 24  # EMFILE: the kernel had no room for the descriptor.
    if status:
        raise OSError(status, os.strerror(status), os.fspath(path), None, new_path and os.fspath(new_path))
    return fd


def os_open(path: Path, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    fd = forward_request(b"open", path, dir_fd, flags, mode)
    return posix.open(path, flags, mode, dir_fd=dir_fd) if fd is None else fd


def mkdir(path: Path, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    if forward_request(b"mkdir", path, dir_fd, mode=mode) is None:
        posix.mkdir(path, mode, dir_fd=dir_fd)


def rmdir(path: Path, *, dir_fd: int | None = None) -> None:
    if forward_request(b"rmdir", path, dir_fd) is None:
        posix.rmdir(path, dir_fd=dir_fd)


def unlink(path: Path, *, dir_fd: int | None = None) -> None:
    if forward_request(b"unlink", path, dir_fd) is None:
        posix.unlink(path, dir_fd=dir_fd)


def rename(src: Path, dst: Path, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
    if forward_request(b"rename", src, src_dir_fd, new_path=dst, new_dir_fd=dst_dir_fd) is None:
        posix.rename(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)


def set_metadata(
    operation: bytes, path: Path | int, dir_fd: int | None, follow_symlinks: bool, mode: int = 0, times: bytes = b""
) -> bool:
    """Returns False if the caller must execute the operation, which an unconfined process may do anywhere."""
    target = get_descriptor_path(path) if isinstance(path, int) else path
    try:
        forward_request(operation, target, dir_fd, 0 if follow_symlinks else os.O_NOFOLLOW, mode, argument=times)
    except PermissionError as error:
        if confined or error.errno != errno.EPERM:
            raise
        return False
    return True


def chmod(path: Path | int, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    if not set_metadata(b"chmod", path, dir_fd, follow_symlinks, mode):
        posix.chmod(path, mode, dir_fd=dir_fd, follow_symlinks=follow_symlinks)


def utime(
    path: Path | int,
    times: tuple[float, float] | None = None,
    *,
    ns: tuple[int, int] | None = None,
    dir_fd: int | None = None,
    follow_symlinks: bool = True,
) -> None:
    if times is not None and ns is not None:
        raise ValueError("utime: specify either 'times' or 'ns', not both")
    if times is not None:
        access, modification = (int(seconds // 1) * 10**9 + int(seconds % 1 * 1e9) for seconds in times)
        ns = access, modification
    ns = ns or (time.time_ns(), time.time_ns())
    if not set_metadata(b"utime", path, dir_fd, follow_symlinks, times=b"%d %d" % ns):
        posix.utime(path, ns=ns, dir_fd=dir_fd, follow_symlinks=follow_symlinks)


def ignore_permission_error(function: Callable[..., object]) -> Callable[..., object]:
    """Lets shutil continue on macOS, where the sandbox denies chflags."""

    def call(*args: object, **kwargs: object) -> object:
        try:
            return function(*args, **kwargs)
        except PermissionError:
            return None

    return call


def io_open(
    file: Path | int,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Callable[[str, int], int] | None = None,
) -> object:
    opener = opener or (lambda path, flags: os_open(path, flags, 0o666))
    return original_open(file, mode, buffering, encoding, errors, newline, closefd, opener)


def read_module(_: object, path: str) -> bytes:
    """Replaces the get_data method of the import system's loaders, which does not call open."""
    with open(path, "rb") as file:
        return file.read()


def patch_parquet(pandas: Any) -> None:
    """Makes pandas pass Arrow an open file, since Arrow's C++ cannot open a workspace path."""
    if not hasattr(pandas, "read_parquet"):
        return
    original_read, original_write = pandas.read_parquet, pandas.DataFrame.to_parquet

    def call_with_file(function: Callable[..., object], mode: str, path: Any, *args: Any, **kwargs: Any) -> object:
        is_local = isinstance(path, (str, os.PathLike)) and "://" not in os.fspath(path)
        if not is_local or os.path.isdir(path) or kwargs.get("filesystem") or kwargs.get("partition_cols"):
            return function(path, *args, **kwargs)
        # Reopened by descriptor, because pandas replaces a named stream with its name.
        with open(path, mode) as named, open(named.fileno(), mode, closefd=False) as stream:
            return function(stream, *args, **kwargs)

    def read_parquet(path: Any, *args: Any, **kwargs: Any) -> object:
        return call_with_file(original_read, "rb", path, *args, **kwargs)

    def to_parquet(frame: Any, path: Any = None, *args: Any, **kwargs: Any) -> object:
        return call_with_file(original_write.__get__(frame), "wb", path, *args, **kwargs)

    pandas.read_parquet, pandas.DataFrame.to_parquet = read_parquet, to_parquet


for owner in (builtins, io):
    patch_function(owner, "open", io_open)
patch_function(io, "open_code", lambda path: io_open(path, "rb"))
for loader in (SourceFileLoader, SourcelessFileLoader):
    loader.get_data = read_module  # type: ignore[method-assign, assignment]
for name, function in (
    ("open", os_open),
    ("mkdir", mkdir),
    ("rmdir", rmdir),
    ("unlink", unlink),
    ("remove", unlink),
    ("rename", rename),
    ("replace", rename),
    ("chmod", chmod),
    ("fchmod", lambda fd, mode: chmod(fd, mode)),
    ("utime", utime),
):
    patch_function(os, name, function)
for name in ["chflags"] if confined and sys.platform == "darwin" else []:
    patch_function(os, name, ignore_permission_error(getattr(os, name)))
after_import("pandas", patch_parquet)

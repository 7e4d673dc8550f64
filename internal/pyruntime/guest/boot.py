"""Confines this process, verifies the confinement, and runs the host's program."""

from __future__ import annotations

import ctypes
import gc
import os
import resource
import signal
import site
import socket
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any

CONTROL_FD, SPECIFICATION_FD, RULESET_FD = 4, 5, 6
INTERCEPTED_FUNCTIONS = (
    *("mkdir", "rmdir", "unlink", "remove", "rename", "replace"),
    *("chmod", "fchmod", "utime", "link", "symlink", "truncate", "chown", "fchown", "lchown"),
)
control = socket.socket(fileno=CONTROL_FD)
libc = ctypes.CDLL(None, use_errno=True)
CapabilitySets, FilterProgram = ctypes.c_uint * 6, ctypes.c_long * 2


def send_report(*fields: str, fd: int | None = None) -> None:
    rights = [] if fd is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, fd.to_bytes(4, sys.byteorder))]
    control.sendmsg(["\t".join(fields).encode(errors="replace") + b"\n"], rights)


def call_libc(name: str, function: str, *args: object) -> int:
    result: int = getattr(libc, function)(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args])
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def apply_confinement(seccomp_filter: bytes, seccomp_syscall: int, notify: bool) -> None:
    """Applies Landlock and seccomp. On macOS, sandbox-exec has already confined the process."""
    # These restrict only the calling thread and those that it starts later.
    if os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) != 1:
        raise RuntimeError("the interpreter started a thread before it could be confined")
    call_libc("no_new_privs", "prctl", 38, 1, 0, 0, 0)

    # Root keeps CAP_DAC_OVERRIDE alone, to use a Python or list a workspace that
    # another user owns. It has no effect on Landlock.
    header, capabilities = CapabilitySets(0x20080522, 0), CapabilitySets()
    call_libc("capget", "capget", header, capabilities)
    call_libc("capset", "capset", header, CapabilitySets(capabilities[0] & 2, capabilities[0] & 2))

    call_libc("Landlock", "syscall", 446, RULESET_FD, 0)
    os.close(RULESET_FD)

    code = bytearray(seccomp_filter)
    address = ctypes.addressof(ctypes.c_char.from_buffer(code))
    program = FilterProgram(len(code) // 8, address)
    if not notify:
        call_libc("seccomp", "syscall", seccomp_syscall, 1, 0, program)
        return
    # With WAIT_KILLABLE_RECV, a signal cannot restart a call that the host has begun.
    new_listener, wait_killable_recv = 8, 32
    try:
        listener = call_libc("seccomp", "syscall", seccomp_syscall, 1, new_listener | wait_killable_recv, program)
    except OSError:
        send_report("no listener")
        os._exit(1)
    send_report("listener", str(address), str(os.getpid()), fd=listener)
    os.close(listener)
    control.recv(1)  # The host reads code from this memory, so it must stay until then.


def verify_confinement(canary: str, has_subprocesses: bool) -> list[str]:
    """Attempts operations that must be denied, and returns their names."""

    def fork() -> None:
        if os.fork() == 0:
            os._exit(0)

    probes: dict[str, Callable[[], object]] = {
        "read a file outside": lambda: os.open(canary, os.O_RDONLY),
        "create a file outside": lambda: os.open(canary + ".new", os.O_WRONLY | os.O_CREAT),
        # UDP, which Landlock does not restrict here, so that this verifies the seccomp filter.
        "use the network": lambda: socket.socket(type=socket.SOCK_DGRAM).bind(("127.0.0.1", 0)),
        "start a process": fork,
        "signal the host": lambda: os.kill(os.getppid(), 0),
    }
    if has_subprocesses:
        del probes["start a process"]
    for name, probe in probes.items():
        try:
            probe()
        except PermissionError:
            continue
        raise RuntimeError(f"the process could still {name}")
    return list(probes)


def call_host(*fields: bytes) -> tuple[int, int]:
    """Returns the host's status for a request, and a descriptor or -1.

    Each request gets a socket of its own, so that neither threads nor an
    exception from a signal handler can desynchronize the replies.
    """

    def receive_status(source: socket.socket) -> tuple[int, int]:
        data, rights, _, _ = source.recvmsg(1, socket.CMSG_SPACE(4))
        if not data:
            raise OSError(5, "the host did not respond")
        if not rights:
            return data[0], -1
        fd = int.from_bytes(rights[0][2], sys.byteorder)
        os.set_inheritable(fd, False)
        return data[0], fd

    control.send(b"?")
    fd = receive_status(control)[1]
    if fd < 0:
        raise OSError(24, os.strerror(24))
    channel = socket.socket(fileno=fd)
    try:
        channel.setblocking(True)
        channel.sendall(b"\0".join(fields) + b"\0")
        channel.shutdown(socket.SHUT_WR)
        result = receive_status(channel)
        channel.recv(1)  # The host closes its copy of the file first. While that is open for writing, exec fails.
        return result
    finally:
        channel.close()


class CompiledModuleFinder:
    """An import hook for the modules that the host has compiled."""

    def __init__(self, code: dict[str, CodeType]) -> None:
        self.code = code

    def find_spec(self: Any, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.code:
            return None
        return ModuleSpec(name, self, is_package=any(other.startswith(name + ".") for other in self.code))

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.code[module.__name__], vars(module))


class FontListHook:
    """An import hook that fetches matplotlib's list of fonts before it builds one."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "matplotlib.font_manager":
            return
        fd = call_host(b"resource", b"fonts", b"", b"0", b"0")[1]
        if fd >= 0:
            with open(fd, "rb") as source:
                file = os.fsdecode(source.readline().strip())
                with open(os.path.join(sys.modules["matplotlib"].get_cachedir(), file), "wb") as copy:
                    copy.write(source.read())


class PostImportHook:
    """An import hook that passes a top-level module to a callback once it is loaded."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self.name, self.callback = name, callback

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == self.name else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_call(module: Any) -> None:
                load(module)
                self.callback(module)

            spec.loader.exec_module = load_and_call
        return spec


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, PostImportHook(name, callback))


def default_to_fork(multiprocessing: Any) -> None:
    """Makes fork the default start method. The others import __main__ from a file, and the program has none."""
    set_start_method = multiprocessing.set_start_method
    set_start_method("fork")

    def replace_default(method: str | None, force: bool = False) -> None:
        multiprocessing.set_start_method = set_start_method
        set_start_method(method, force=True)

    multiprocessing.set_start_method = replace_default


class UnboundFunction:
    """A function that, like a built-in one, does not become a method in a class."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.__name__ = name
        self.function = function

    @property
    def __call__(self) -> Callable[..., object]:
        return self.function


def patch_function(owner: object, name: str, function: Callable[..., object]) -> None:
    original, patched = getattr(owner, name), UnboundFunction(name, function)
    setattr(owner, name, patched)
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in supported:
            supported.add(patched)


def retry_on_interrupt(original: Callable[..., object]) -> Callable[..., object]:
    """Repeats a call that a signal canceled before the host received it, as open does by itself."""

    def call(*args: object, **kwargs: object) -> object:
        while True:
            try:
                return original(*args, **kwargs)
            except InterruptedError:
                continue

    return call


def parse_specification(line: bytes) -> dict[str, bytes]:
    pairs = (pair.split("=") for pair in line.decode().split())
    return {name: bytes.fromhex(value) for name, value in pairs}


def set_limit(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    lowest = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (lowest, lowest))


def load_supervisor(code: dict[str, CodeType]) -> dict[str, Any]:
    scope = {name: globals()[name] for name in ("__name__", "CONTROL_FD", "RULESET_FD", "control", "call_libc")}
    exec(code["sandbox supervisor"], scope)
    return scope


def install_hooks(code: dict[str, CodeType], notify: bool, confined: bool) -> None:
    """Adapts Python's file functions and import system to the sandbox."""
    if notify:
        for name in INTERCEPTED_FUNCTIONS:
            patch_function(os, name, retry_on_interrupt(getattr(os, name)))
    else:
        scope = {name: globals()[name] for name in ("__name__", "call_host", "patch_function", "after_import")}
        exec(code["sandbox patches"], scope | {"confined": confined})
    after_import("multiprocessing", default_to_fork)
    hooks: list[Any] = [CompiledModuleFinder(code), FontListHook()]
    sys.meta_path[:0] = hooks


def preload_modules(names: list[str], prefix: str, site_paths: list[str], has_startup_hooks: bool) -> None:
    """Imports modules in a fork server, which is unconfined.

    Start-up hooks are left to each guest, since they can put a workspace's code within reach of an import.
    """
    if not has_startup_hooks:
        site.main()
    elif prefix != sys.base_prefix:  # Before Python 3.14, only site sets these for a venv.
        sys.prefix = sys.exec_prefix = prefix
    path = list(sys.path)
    sys.path += [entry for entry in site_paths if entry not in path]
    for name in names:
        __import__(name)
    sys.path[:] = path


def fork_from_server(code: dict[str, CodeType], options: dict[str, str]) -> dict[str, bytes]:
    """Turns this process into a fork server. Returns only in a guest, with its specification."""
    supervisor = load_supervisor(code)
    supervisor["reserve_launcher_descriptors"]()
    if options["mode"] == "run":
        install_hooks(code, notify=True, confined=True)
        site_paths = options["site_paths"].split(os.pathsep)
        preload_modules(options["preload"].split(), options["prefix"], site_paths, "startup_hooks" in options)
    for function in ("capget", "capset", "prctl", "syscall"):
        getattr(libc, function)
    gc.collect()
    gc.freeze()  # A collection in a guest would write to every page that has an object.
    supervisor["run_fork_server"]()
    if numpy_random := sys.modules.get("numpy.random"):  # The module random reseeds itself.
        numpy_random.seed()
    with open(SPECIFICATION_FD, "rb", buffering=0) as file:
        specification = parse_specification(file.read())
    os.environ["HOME"] = os.fsdecode(specification["home"])
    os.environ["TMPDIR"] = os.fsdecode(specification["temp_directory"])
    return specification


def main(specification_line: bytes, code: dict[str, CodeType]) -> None:
    specification = parse_specification(specification_line)
    options = dict(argument.split("=", 1) for argument in sys.argv[1:])
    del sys.argv[1:]
    # A host that was started in the background passes SIGINT on as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    set_limit(resource.RLIMIT_CORE, 0)
    if sys.platform == "linux":  # Before any import, since allocators size their reservations by what succeeds.
        set_limit(resource.RLIMIT_DATA, int(specification["memory_limit"]))
    if is_forked := "fork_server" in specification:
        specification = fork_from_server(code, options)
    notify, canary = "notify" in specification, specification.get("canary_path")
    argv, has_subprocesses = specification["argv"].split(b"\0"), "subprocesses" in specification
    try:
        set_limit(resource.RLIMIT_FSIZE, int(specification["file_size_limit"]))
        set_limit(resource.RLIMIT_NOFILE, 1024)
        if has_subprocesses:  # The kernel exempts root, which only the watchdog limits.
            set_limit(resource.RLIMIT_NPROC, int(specification["task_limit"]))
        if is_forked:
            os.chdir(specification["directory"])
        elif has_subprocesses:
            load_supervisor(code)["start_supervisor"]()
        if "seccomp_filter" in specification:
            apply_confinement(specification["seccomp_filter"], int(specification["seccomp_syscall"]), notify)
        denied_probes = verify_confinement(os.fsdecode(canary), has_subprocesses) if canary else []
    except Exception as error:
        send_report("failed", str(error))
        os._exit(1)
    send_report("ready", *denied_probes)
    control.recv(1)

    os.set_inheritable(CONTROL_FD, False)
    if options["mode"] == "exec":
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)  # An ignored signal is inherited.
        os.execv(argv[0], argv)
    os.set_inheritable(3, False)
    if not is_forked:
        install_hooks(code, notify, confined=bool(canary))
    if not is_forked or "startup_hooks" in options:
        site.main()  # Only now, because it runs the code in .pth files.
    module = sys.modules["__main__"] = type(sys)("__main__")
    exec(compile(argv[2], "<program>", "exec", dont_inherit=True), module.__dict__)

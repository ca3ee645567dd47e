"""Keeping a second job off a checkpoint, with a lock that the system drops when a process dies."""

import contextlib
import errno
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

# The system's lock belongs to a process, and so cannot keep its threads apart.
_HELD: set[Path] = set()
_HELD_LOCK = threading.Lock()


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Hold a lock on a hidden file beside `path`, or refuse."""
    target = Path(path).resolve()
    lock = target.with_name(f".{target.name}.lock")
    with contextlib.ExitStack() as stack:
        with _HELD_LOCK:
            if lock in _HELD or not _acquire(lock, stack):
                raise ValueError(f"Another job is using {path}: wait for it, or use another path.")
            _HELD.add(lock)
        try:
            yield
        finally:
            with _HELD_LOCK:
                stack.close()
                _HELD.remove(lock)


def _acquire(lock: Path, stack: contextlib.ExitStack) -> bool:
    """Return False if another process has it."""
    try:
        file = stack.enter_context(lock.open("ab"))
    except OSError:
        return True  # Nothing can be written here, as the first save will say.
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            return True
        os.lockf(file.fileno(), os.F_TLOCK, 0)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        message = f"{lock.parent} has no file locks: run only one job on this checkpoint."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    if not (lock.exists() and os.path.samestat(os.fstat(file.fileno()), lock.stat())):
        return _acquire(lock, stack)  # Its last holder has removed it since it was opened.
    stack.callback(lock.unlink, missing_ok=True)
    return True

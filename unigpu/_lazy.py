"""Imports that are put off until they are needed, and forks that meet one."""

import os
import threading

# Another library's hook for forks may hold a lock that the import needs, so the wait is bounded.
_FORK_WAIT_SECONDS = 5.0

_lock = threading.RLock()
_forking: set[int] = set()
_is_half_imported = False


def importing() -> threading.RLock:
    """`with importing():` goes round each import that is made inside a function.

    A fork waits for it, or the child would wait for ever for a thread that it does not have. It
    also keeps threads from importing NumPy at once by different routes, and finding it half made.
    """
    if _is_half_imported:
        raise ImportError(
            "this process was forked while another thread was importing part of unigpu. Start "
            'processes with multiprocessing.get_context("spawn").'
        )
    return _lock


def _before_fork() -> None:
    if _lock.acquire(timeout=_FORK_WAIT_SECONDS):
        _forking.add(threading.get_ident())


def _after_fork(*, in_child: bool) -> None:
    global _is_half_imported
    if threading.get_ident() in _forking:
        _forking.clear()
        _lock.release()
    elif in_child:
        _is_half_imported = True


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)

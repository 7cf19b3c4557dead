"""Compiles policy kernels in several processes, since numba's compiler holds a global lock.

A forked process already has the user's classes and the imports. It passes its result back through
the disk cache, so whatever it fails to compile is compiled, and reported, by the study as usual.
"""

import multiprocessing
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from v2x_sim.compiler.entry_points import compile_dispatcher, is_compiled


def can_fork() -> bool:
    """Whether forking is safe. Another Python thread could hold a lock that the child needs."""
    is_daemon = multiprocessing.current_process().daemon  # which may not have children
    return sys.platform == "linux" and threading.active_count() == 1 and not is_daemon


def compile_in_processes(dispatchers: Iterable[Any], process_count: int) -> None:
    """Compile the kernels that miss the cache, in this process and forked ones.

    Args:
        dispatchers: Results of `get_kernel_dispatcher`.
        process_count: The maximum number of processes, including this one.
    """
    missing = [
        dispatcher for dispatcher in dict.fromkeys(dispatchers) if not is_compiled(dispatcher)
    ]
    process_count = min(process_count, len(missing))
    if process_count < 2:
        return
    missing[0].targetctx.refresh()  # imports numba's front end once, for all the processes
    # Neighbours in a study tend to share classes, whose methods one process compiles only once.
    bounds = [len(missing) * index // process_count for index in range(process_count + 1)]
    local_batch, *child_batches = (missing[start:stop] for start, stop in pairwise(bounds))
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=_compile_all, args=(batch,)) for batch in child_batches]
    try:
        # Python 3.12 warns of any native thread, such as the idle ones of BLAS.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            for child in children:
                child.start()
        _compile_all(local_batch)
        for child in children:
            child.join()
    finally:
        for child in children:
            if child.is_alive():
                child.kill()
                child.join()


def _compile_all(dispatchers: Sequence[Any]) -> None:
    for dispatcher in dispatchers:
        with suppress(Exception):  # numba has no one class for what it cannot translate
            compile_dispatcher(dispatcher)

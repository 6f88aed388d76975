"""Run tasks on threads or an executor, in a fixed order, with a progress bar."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from bayesvs.arguments import check_choice, check_count

Result = TypeVar("Result")
_PATIENCE_SECONDS = 2.0
_THREAD_LIMITS = "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Results come back in the order of the tasks, so they never depend on it."""

    n_jobs: int | None = None
    executor: Executor | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs not in (None, -1):
            check_count("n_jobs", self.n_jobs)
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor, not {self.executor!r}."
            )
        check_choice("progress", self.progress, (None, True, False))

    @property
    def threads(self) -> int:
        """`n_jobs`, or the cores that this process may use, a container's quota included.

        The default also heeds the limits on threads that joblib and schedulers set for workers.
        """
        if self.n_jobs is not None and self.n_jobs > 0:
            return int(self.n_jobs)
        from joblib import cpu_count

        names = _THREAD_LIMITS if self.n_jobs is None else ()
        # OpenMP takes a list, with a number for each level of nesting.
        limits = [os.environ.get(name, "").partition(",")[0].strip() for name in names]
        return min([cpu_count(), *(int(text) for text in limits if text.isdecimal() and int(text))])

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> Iterator[Result]:
        """Call the function with each tuple of arguments, keeping only a few in flight."""
        tasks = iter(tasks)
        head = list(islice(tasks, 2))
        if self.executor is not None:
            yield from _in_order(self.executor, function, chain(head, tasks), 64 * self.threads)
        elif len(head) < 2 or self.threads == 1:
            yield from (function(*task) for task in chain(head, tasks))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                yield from _in_order(pool, function, chain(head, tasks), 8 * self.threads)

    @contextmanager
    def bar(self, label: str) -> Iterator[Callable[[float], None]]:
        """A function to call with the share of the work that is done."""
        interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not (interactive if self.progress is None else self.progress):
            yield lambda share: None  # Even a disabled tqdm would start a thread.
            return
        from tqdm import tqdm

        layout, delay = "{l_bar}{bar}| {remaining} left", 0 if self.progress else _PATIENCE_SECONDS
        with tqdm(total=1000, desc=label, bar_format=layout, delay=delay) as shown:

            def report(share: float) -> None:
                shown.update(max(int(1000 * min(share, 1)) - shown.n, 0))

            yield report
            report(1.0)


def _in_order(
    executor: Executor, function: Callable[..., Result], tasks: Iterator[tuple], window: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, *task))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()

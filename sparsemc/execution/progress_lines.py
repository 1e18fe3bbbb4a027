"""Progress as plain lines on stderr, which go on coming however long one step takes."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sparsemc.summaries import printable

FIRST_SECONDS, _SECONDS_BETWEEN = 2.0, 10.0


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


@dataclass(eq=False)
class Standing:
    """How far a stage is. `seconds` is the time that it had taken when its `share` was last told."""

    title: str
    share: float | None = None
    detail: str = ""
    seconds: float = 0.0
    started: float = field(default_factory=time.monotonic)

    def update(self, share: float | None, detail: str) -> None:
        self.share, self.detail, self.seconds = share, detail, self.elapsed

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def time_left(self) -> str:
        left = self.seconds / self.share - self.elapsed if self.share else 0
        return f"about {_duration(left)} left" if left > 0 else ""

    def so_far(self) -> str:
        share = f"{self.share:.0%}" if self.share else ""
        told = (self.detail, share, self.time_left or f"{_duration(self.elapsed)} so far")
        return f"{self.title}: {', '.join(filter(None, told))}"

    def finished(self) -> str:
        return f"{self.title}: done in {self.elapsed:.1f} s" + (f" ({self.detail})" if self.detail else "")


class Lines:
    """A display, in which the innermost stage speaks. The end of one that took under `least_seconds` is not told."""

    def __init__(self, least_seconds: float) -> None:
        self._least_seconds = least_seconds
        self._open: list[Standing] = []

    @contextlib.contextmanager
    def __call__(self, title: str) -> Iterator[Callable[[float | None, str], None]]:
        standing, ended = Standing(title), threading.Event()
        self._open.append(standing)
        ticker = threading.Thread(target=self._tell, args=(standing, ended), daemon=True)
        ticker.start()
        try:
            yield standing.update
        finally:
            ended.set()
            ticker.join()
            self._open.remove(standing)
        if standing.elapsed >= self._least_seconds:
            say(standing.finished())

    def _tell(self, standing: Standing, ended: threading.Event) -> None:
        pause = FIRST_SECONDS
        while not ended.wait(pause):
            pause = _SECONDS_BETWEEN
            if self._open[-1] is standing:
                say(standing.so_far())

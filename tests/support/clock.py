"""Moves this process's clock on, so that a test of a time limit or a pause need not wait."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress

# A shorter sleep is part of polling, and has to let other processes work.
_PAUSE = 0.2


class Clock:
    """Under it, a pause on the event loop ends at once, and counts as time that has passed."""

    def __init__(self, monkeypatch):
        self._ahead = 0.0
        # All of them, since an earlier test may have left one running in a thread.
        self._loops = set()
        monotonic, perf_counter, sleep = time.monotonic, time.perf_counter, asyncio.sleep

        def loop_time(loop):
            self._loops.add(loop)
            return time.monotonic()

        def skipping_sleep(seconds):
            # A module that is imported meanwhile may keep this function.
            if asyncio.sleep is skipping_sleep and _PAUSE <= seconds < float("inf"):
                self.skip(seconds)
                seconds = 0
            return sleep(seconds)

        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + self._ahead)
        monkeypatch.setattr(time, "perf_counter", lambda: perf_counter() + self._ahead)
        monkeypatch.setattr(asyncio.BaseEventLoop, "time", loop_time)
        monkeypatch.setattr(asyncio, "sleep", skipping_sleep)

    def skip(self, seconds):
        """Lets the time pass. Any thread may call it, such as a scripted model's."""
        self._ahead += seconds
        for loop in self._loops.copy():
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(int)

    @contextmanager
    def racing_once(self, condition):
        """In the block, time passes a hundred times as fast from when `condition` holds."""
        over = threading.Event()

        def race():
            is_racing = False
            while not over.wait(0.01):
                if is_racing := is_racing or condition():
                    self.skip(1)

        racer = threading.Thread(target=race)
        racer.start()
        try:
            yield
        finally:
            over.set()
            racer.join()

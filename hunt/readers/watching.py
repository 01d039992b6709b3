"""Runs the trials in a process of their own, so that a hang or a crash is one more outcome."""

import contextlib
import multiprocessing
import tempfile
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from hunt.readers import trials
from hunt.readers.inputs import Input
from hunt.readers.trials import FAILED, Outcome


class Watched:
    def __init__(self, patience: float) -> None:
        self._patience, self._running = patience, contextlib.ExitStack()
        self._child: tuple[BaseProcess, Connection] | None = None

    def judge(self, given: Input) -> Outcome:
        process, pipe = self._child = self._child or self._start()
        pipe.send(given)
        try:
            if pipe.poll(self._patience):
                return pipe.recv()
            outcome = Outcome(FAILED, "a hang", f"No answer came in {self._patience:g} seconds.")
        except EOFError:
            process.join()
            outcome = Outcome(FAILED, "a crash", f"The process ended with status {process.exitcode}.")
        self.close()
        return outcome

    def close(self) -> None:
        self._running.close()
        self._child = None

    def _start(self) -> tuple[BaseProcess, Connection]:
        folder = self._running.enter_context(tempfile.TemporaryDirectory(prefix="hunt-"))
        context = multiprocessing.get_context("spawn")
        pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, Path(folder)), daemon=True)
        with theirs:
            process.start()
        for step in (pipe.close, process.join, process.kill):
            self._running.callback(step)
        pipe.recv()
        return process, pipe


def _serve(pipe: Connection, folder: Path) -> None:
    with trials.opened(folder) as opened, contextlib.suppress(EOFError):
        pipe.send("ready")
        while True:
            pipe.send(opened.judge(pipe.recv()))

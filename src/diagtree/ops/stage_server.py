"""Under `diagtree run`, each stage's process is forked from the command's.

So a library is imported once, however many stages use it. DVC still starts `diagtree stage`, which
only asks for the fork and waits. This module is that one's too, so it imports little.
"""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes.util import find_library
from dataclasses import dataclass
from multiprocessing.connection import wait
from tempfile import TemporaryDirectory
from typing import Self

_ADDRESS = "DIAGTREE_STAGE_SERVER"
_SOCKETS = "/tmp"
_DECLINED = b"declined"


def ask_for_fork(stage: str) -> int | None:
    """The stage's exit status. None if this process must run the stage itself."""
    if not (address := os.environ.get(_ADDRESS)):
        return None
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the stage too
    with socket.socket(socket.AF_UNIX) as server, suppress(ConnectionError, FileNotFoundError):
        server.connect(address)
        server.sendall(stage.encode())
        if (reply := server.recv(64)) != _DECLINED:
            return int(reply or 1)
        signal.signal(signal.SIGINT, before)
        return None
    print("error: the `diagtree run` that started this stage has ended", file=sys.stderr)
    return 1


def can_fork() -> bool:
    """CUDA does not survive a fork, and a library may start it as it is imported."""
    return sys.platform == "linux" and os.access(_SOCKETS, os.W_OK) and not find_library("cuda")


@dataclass
class StageServer:
    listener: socket.socket
    prepare: Callable[[str], bool]
    """Imports what a stage needs. False if a fork would not run the code that DVC hashes."""
    run: Callable[[str], None]

    @classmethod
    @contextmanager
    def listening(
        cls, prepare: Callable[[str], bool], run: Callable[[str], None]
    ) -> Iterator[Self]:
        """In a folder that only this user can enter, with a path short enough for a socket."""
        with TemporaryDirectory(dir=_SOCKETS) as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address := f"{folder}/stages")
            listener.listen()
            os.environ[_ADDRESS] = address
            try:
                yield cls(listener, prepare, run)
            finally:
                del os.environ[_ADDRESS]

    def serve(self, dvc: subprocess.Popen[bytes]) -> None:
        while dvc.poll() is None:
            if wait([self.listener], 0.05):
                with self.listener.accept()[0] as asker, suppress(BrokenPipeError):
                    stage = asker.recv(64).decode()
                    forks = self.prepare(stage)
                    asker.sendall(self._fork(stage, asker, dvc) if forks else _DECLINED)

    def _fork(self, stage: str, asker: socket.socket, dvc: subprocess.Popen[bytes]) -> bytes:
        """If DVC, its command or this one is told to stop, the stage stops at a checkpoint."""
        process = multiprocessing.get_context("fork").Process(target=self.run, args=[stage])
        process.start()
        try:
            while process.is_alive() and dvc.poll() is None and not wait([asker], 0):
                process.join(0.05)
        finally:
            process.terminate()
            process.join()
        if (status := process.exitcode or 0) < 0:
            name = signal.Signals(-status).name
            hint = ", as it is when memory runs out" if name == "SIGKILL" else ""
            print(f"error: {stage} was ended by {name}{hint}", file=sys.stderr)
        return b"%d" % (status if status >= 0 else 128 - status)

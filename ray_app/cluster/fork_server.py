"""On Linux, a private Ray's workers are forked from one process that has imported the libraries already.

A study starts half a dozen workers or more, and each would spend seconds on importing PyTorch and SciPy. Ray runs this
file in place of its own launcher, which then only stands in for the worker: when either ends, so does the other.
It is run as a script, and imports nothing of ours.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from importlib import import_module
from pathlib import Path

SOCKET, RAYS_LAUNCHER = "REPSCOPE_FORK_SOCKET", "REPSCOPE_RAYS_LAUNCHER"  # variables that name them
_STREAMS = [0, 1, 2]


def stand_in(arguments: list[str]) -> None:
    """A worker with a runtime environment, or one that finds no server, starts in Ray's way."""
    if not any(argument.startswith("--serialized-runtime-env-context") for argument in arguments):
        request = [argument for argument in arguments if not argument.startswith("--language")], dict(os.environ)
        try:
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(os.environ[SOCKET])
                socket.send_fds(link, [b"."], _STREAMS)
                link.sendall(json.dumps(request).encode() + b"\n")
                if link.recv(1):
                    link.recv(1)  # until the worker ends
                    return
        except OSError:
            pass
    os.execv(sys.executable, [sys.executable, os.environ[RAYS_LAUNCHER], *arguments])


def serve(listener: socket.socket, modules: list[str]) -> socket.socket:
    """Returns only in a new worker, with its link to its stand-in. The server ends when its standard input does."""
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()  # so that no worker's collector walks through these objects, and copies their pages
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # ended workers are then reaped
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        link, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return link
        link.close()
    os._exit(0)


def become_worker(link: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Ray may end a worker's whole group
    Path("/proc/self/oom_score_adj").write_text("1000")  # as Ray does: short of memory, lose a worker and not the run
    for stream, given in zip(_STREAMS, socket.recv_fds(link, 1, len(_STREAMS))[1], strict=True):
        os.dup2(given, stream)
        os.close(given)
    with link.makefile("rb") as request:
        sys.argv, environment = json.loads(request.readline())
    os.environ.clear()
    os.environ.update(environment)
    link.sendall(b".")
    threading.Thread(target=_end_with_stand_in, args=(link,), daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _end_with_stand_in(link: socket.socket) -> None:
    select.select([link], [], [])
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        become_worker(serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:]))
    else:
        stand_in(sys.argv[1:])

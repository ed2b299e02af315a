"""Starting and stopping viser's web server."""

import errno
import io
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import viser

DEFAULT_PORT = 8080


class _UnsharedServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Else a page could have viser open a public tunnel to this server, whatever its host."""


@contextmanager
def serving(host: str, port: int | None) -> Iterator[viser.ViserServer]:
    """With no port, it is the default one or, if that is busy, any."""
    address, port = _free_address(host, port)
    with redirect_stdout(io.StringIO()):  # viser prints a banner, and another line as it stops
        server = _UnsharedServer(address, port, label="warpenvs", verbose=False)
    try:
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()


def url(server: viser.ViserServer) -> str:
    host = server.get_host()
    return f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"


def _free_address(host: str, port: int | None) -> tuple[str, int]:
    """By trying it, since viser moves to another port without a word, and hangs on a host that is not this machine."""
    if not host:  # which sockets take to mean every address
        raise ValueError("--host must not be empty")
    if port is not None and not 0 <= port < 2**16:
        raise ValueError(f"--port must be from 0 to {2**16 - 1}, got {port}")
    wanted = DEFAULT_PORT if port is None else port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, wanted), family=family) as trial:
            return trial.getsockname()[0], wanted
    except OSError as error:
        busy = error.errno == errno.EADDRINUSE
        if busy and port is None:
            return _free_address(host, 0)
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is unknown"
        advice = "; give another --port, or 0 for any that is free" if busy else ""
        raise OSError(f"cannot listen on {host}, port {wanted}: {reason}{advice}") from None

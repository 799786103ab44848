"""The server's socket, and the thread that answers on it."""

import asyncio
import contextlib
import errno
import ipaddress
import os
import socket
import threading
from collections.abc import Iterator

from aiohttp import web

from bert_zoo.errors import UserError, shorten

_SECONDS_TO_FINISH = 10  # for the requests that have begun when the server is stopped; aiohttp waits up to twice this


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Clients that connect to it wait until `answering` begins."""
    if not host.strip():  # to a socket, that would mean every address
        raise UserError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise UserError(f"--host: '{shorten(host)}' is no address or known name. Give one such as 127.0.0.1.") from None
    family, _, _, _, address = min(found, key=lambda each: each[0])  # IPv4, where a name has both
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Choose another --port, or --port=0 for any free one.") from None
        cause = os.strerror(error.errno or errno.EIO)
        raise UserError(f"Cannot listen on port {port} of {host}: {cause}. Change --host or --port.") from None


def is_loopback(listening: socket.socket) -> bool:
    return ipaddress.ip_address(listening.getsockname()[0]).is_loopback


def url(listening: socket.socket) -> str:
    """Where a client on this machine finds the server."""
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.contextmanager
def answering(listening: socket.socket, application: web.Application) -> Iterator[None]:
    """Answers requests during the block. At its end, takes no new ones and finishes those that have begun.

    The event loop has a thread of its own, because in a notebook the main thread already runs one.
    """
    loop = asyncio.new_event_loop()
    # With `handler_cancellation`, a request that is waiting for its turn is dropped once its client has gone.
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=_SECONDS_TO_FINISH)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listening).start()

    def run_loop() -> None:
        with contextlib.closing(loop):
            loop.run_forever()

    thread = threading.Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield
    finally:
        stopped = asyncio.run_coroutine_threadsafe(runner.cleanup(), loop)
        stopped.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
        thread.join()  # a second Ctrl-C ends this wait, and leaves the thread to finish or to die with the process

"""A dashboard on loopback, in a thread of the test's own process."""

import asyncio
import contextlib
import queue
import threading
import urllib.error
import urllib.request
from urllib.parse import urlencode

from drivenorm.settings import Settings
from drivenorm.web.server import run_dashboard
from support.processes import PATIENCE_S

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def dashboard(state, **settings):
    """Yields a function from a path and query to the status and the body."""
    loop, ready = asyncio.new_event_loop(), queue.Queue()
    chosen = Settings(
        state=state, dashboard_address="127.0.0.1", **{"dashboard_port": 0} | settings
    )
    serving = loop.create_task(run_dashboard(chosen, ready.put))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([serving])])
    thread.start()

    def ask(path, body=None, headers=(), **query):
        url = ask.address + path + f"?{urlencode(query, doseq=True)}" * bool(query)
        try:
            response = _direct.open(urllib.request.Request(url, body, dict(headers)))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()

    try:
        ask.address = ready.get(timeout=PATIENCE_S).rstrip("/")
        yield ask
    finally:
        loop.call_soon_threadsafe(serving.cancel)
        thread.join()
        loop.close()

"""Counts HTTP requests.

The hooks are in the servers and not in the applications' frameworks. A request passes through one server,
however many applications are mounted inside each other.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By module, a class and its methods of which one is called for each request.
METHODS = {
    "gunicorn.asgi.protocol": ("ASGIProtocol", ("_build_http_scope", "_build_http2_scope")),
    "werkzeug.serving": ("WSGIRequestHandler", ("log_request",)),
    "django.core.servers.basehttp": ("WSGIRequestHandler", ("log_request",)),
}


class Counter:
    def __init__(self, hooks: "Any") -> None:
        self.shim, self.lookups = hooks.shim, hooks.shim.load("lookups").LookupWatcher(hooks)

    def on_import(self, name: str, namespace: "dict[str, Any]") -> None:
        if name.startswith("uvicorn."):
            self.lookups.watch_method(namespace.get("RequestResponseCycle"), "receive", self.begin_task)
        elif name == "gunicorn.config":
            self.hook_gunicorn(namespace["Config"])
        elif name in METHODS:
            owner, methods = METHODS[name]
            for method in methods:
                self.lookups.watch_method(namespace.get(owner), method, self.count_request)

    def count_request(self, *unused: "Any") -> None:
        self.shim.count_for_hook("request", 1)

    def begin_task(self, cycle: "Any", caller: "Any") -> None:
        """uvicorn runs each request in a task, which ends even if the client leaves without a response."""
        if caller.f_code.co_name == "run_asgi":
            asyncio: "Any" = sys.modules["asyncio"]
            current_task = getattr(asyncio, "current_task", None) or asyncio.Task.current_task
            current_task().add_done_callback(self.count_request)

    def hook_gunicorn(self, config: "Any") -> None:
        """A WSGI worker ends each request with the setting `post_request`, which is the user's to set."""

        def end_request(settings: "Any", caller: "Any") -> None:
            if caller.f_code.co_name.startswith("handle_"):
                self.count_request()

        setting = property(lambda settings: settings.__getattr__("post_request"))
        self.lookups.watch_descriptor(config, "post_request", setting, end_request)

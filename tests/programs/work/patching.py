"""Mocks and patches the methods that leakscan watches, as tests and monitoring libraries do."""

import inspect
from http.server import BaseHTTPRequestHandler
from unittest import mock

from django.core.servers.basehttp import WSGIRequestHandler as Inheriting
from werkzeug.serving import WSGIRequestHandler as Defining

handler = object.__new__(Defining)
with mock.patch.object(Defining, "log_request", autospec=True) as mocked:
    handler.log_request(200)
    mocked.assert_called_once_with(handler, 200)

stored = vars(Defining)["log_request"]
assert inspect.isfunction(stored) and inspect.signature(stored) == inspect.signature(Defining.log_request)
assert (stored.__name__, stored.__doc__) == ("log_request", Defining.log_request.__doc__)
handler.requestline, handler.log = "GET /", mock.Mock()
stored(self=handler, code=200)
handler.log.assert_called_once()

with mock.patch.object(BaseHTTPRequestHandler, "log_request", lambda self: "patched"):
    assert object.__new__(Inheriting).log_request() == Inheriting.log_request(None) == "patched"

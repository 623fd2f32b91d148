"""A service that can be restarted, and a way to it that can fail."""

from contextlib import ExitStack

from compactd.errors import Unavailable
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica


class Link:
    """The way to the service, which can be cut, or lose a reply after the service has acted."""

    def __init__(self, remote):
        self._remote, self.close = remote, remote.close
        self.cut = self.loses_reply = False

    def call(self, *arguments):
        if self.cut:
            raise Unavailable("the link is cut")
        reply = self._remote.call(*arguments)
        if self.loses_reply:
            self.loses_reply = False
            raise Unavailable("the reply was lost")
        return reply


class Service:
    def __init__(self, url):
        self.url, self.running = url, ExitStack()

    def restart(self):
        self.running.close()
        self.running.enter_context(in_background(Replica(self.url)))

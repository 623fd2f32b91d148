"""A TCP proxy between the agents and Redis that misbehaves on request."""

import socket
import threading
import time
from contextlib import suppress

import hiredis


class Proxy:
    def __init__(self, redis_port):
        self._redis_port = redis_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self.flowing = threading.Event()
        self.flowing.set()
        self.loses_replies = False
        self.reply_delay = 0
        self.on_request = None
        """Called with each XADD that passes, as a list of its arguments."""
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._redis_port))
                except OSError:
                    client.close()
                    continue
                for source, sink in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(source)
                    threading.Thread(
                        target=self._pump, args=(source, sink, source is client), daemon=True
                    ).start()

    def _pump(self, source, sink, from_client):
        commands = hiredis.Reader()
        with suppress(OSError):
            while data := source.recv(65_536):
                self.flowing.wait()
                if not from_client and self.reply_delay:
                    time.sleep(self.reply_delay)
                if from_client or not self.loses_replies:
                    sink.sendall(data)
                if from_client:
                    commands.feed(data)
                    while command := commands.gets():
                        if command[0] == b"XADD" and (listener := self.on_request):
                            listener(command)
        _shut(sink)
        self._sockets.discard(source)
        source.close()

    def drop_connections(self):
        for connection in list(self._sockets):
            _shut(connection)

    def close(self):
        self.flowing.set()
        _shut(self._listener)
        self._listener.close()
        self.drop_connections()


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

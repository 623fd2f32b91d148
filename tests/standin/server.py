"""The HTTP side of the stand-in: routes, the window, streams and batches."""

import base64
import contextlib
import gzip
import itertools
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from msgspec import Struct, json, structs

from tests.standin import billing, replies, rules
from tests.standin.records import Call, Failure, Reply, Usage
from tests.standin.rules import Rejected

FORMATS = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}
BEDROCK = re.compile(r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?")
VERTEX = re.compile(r"/v1/projects/.+/models/(?P<model>.+):(rawPredict|(?P<stream>streamRawPredict))")
BATCHES = re.compile(r"/v1/messages/batches(?:/(?P<id>\w+)(?:/(?P<action>results|cancel))?)?")
OVERFLOW = re.compile(r"too long|exceed")
BETA_FIELDS = {"context_management": ("context-management-", "compact-"), "compaction": ("compact-",)}


class Batch(Struct):
    id: str
    requests: list[dict]
    status: str = "in_progress"
    polls: int = 0
    results: list[dict] = []


class StandIn:
    """See the package's docstring."""

    def __init__(self, script=lambda call: "OK", *, window=200_000, max_bytes=32_000_000, batch_polls=1):
        self.script, self.window, self.max_bytes, self.batch_polls = script, window, max_bytes, batch_polls
        self.calls, self.batches, self.cache, self.crashes = [], {}, set(), []
        self._serials, self._closing = itertools.count(1), threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self.crashes:
            raise self.crashes[0]

    @property
    def rejections(self):
        return [call.rejection for call in self.calls if call.rejection]

    @property
    def overflows(self):
        return [rejection for rejection in self.rejections if OVERFLOW.search(rejection.message)]

    def answer(self, call, size=0):
        """The reply's JSON, or a `Failure`."""
        self.calls.append(call)
        try:
            prompt = self._admit(call, size)
        except Rejected as rejected:
            call.rejection = rejected
            as_event = call.format == "responses" and rejected.code == "context_length_exceeded"
            return Failure(
                rejected.status, rejected.message, rejected.type, rejected.code, in_stream=as_event
            )
        reply = self.script(call)
        reply = Reply(reply) if isinstance(reply, str) else reply
        self._closing.wait(reply.delay)
        if isinstance(reply, Failure):
            return reply
        reply, output = _within_allowance(reply, call.body)
        call.usage = Usage(call.tokens, *billing.bill(self.cache, call.format, prompt), output)
        return replies.BODIES[call.format](call, reply, next(self._serials))

    def _admit(self, call, size):
        if size > self.max_bytes:
            raise Rejected("Request exceeds the maximum size", 413, "request_too_large")
        _check_parameters(call)
        rules.CHECKS[call.format](call.body)
        prompt = billing.positions(call.format, call.body)
        call.tokens = prompt[-1].tokens
        if call.tokens > self.window:
            raise _overflow(call, self.window)
        return prompt

    def poll(self, batch):
        batch.polls += 1
        if batch.status == "canceling" or (batch.status != "ended" and batch.polls >= self.batch_polls):
            batch.results = [
                {"custom_id": request["custom_id"], "result": self._result(batch, request["params"])}
                for request in reversed(batch.requests)  # the provider promises no order
            ]
            batch.status = "ended"

    def _result(self, batch, params):
        if batch.status == "canceling":
            return {"type": "canceled"}
        call = Call("anthropic", "/v1/messages/batches", {}, params)
        answer = self.answer(call)
        if isinstance(answer, Failure):
            return {"type": "errored", "error": replies.error_body(call, answer)}
        return {"type": "succeeded", "message": answer}

    def describe(self, batch):
        ended, kinds = batch.status == "ended", [entry["result"]["type"] for entry in batch.results]
        counts = {kind: kinds.count(kind) for kind in ("succeeded", "errored", "canceled", "expired")}
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": batch.status,
            "request_counts": counts | {"processing": len(batch.requests) - len(kinds)},
            "created_at": "2027-01-01T00:00:00Z",
            "expires_at": "2027-01-02T00:00:00Z",
            "ended_at": "2027-01-01T01:00:00Z" if ended else None,
            "results_url": f"{self.url}/v1/messages/batches/{batch.id}/results" if ended else None,
        }


def _check_parameters(call):
    body = call.body
    unknown = ["extra_body", "extra_headers"]
    if call.format == "anthropic":
        unknown += ["temperature", "top_p", "top_k", "betas", "stream_options"]
        betas = call.headers.get("anthropic-beta", "") + ",".join(body.get("anthropic_beta", []))
        unknown += [field for field, names in BETA_FIELDS.items() if not any(n in betas for n in names)]
        if "max_tokens" not in body:
            raise Rejected("max_tokens: Field required")
        if body.get("thread"):
            raise Rejected("This request cannot use a thread", code="thread_unsupported_request")
    elif body.get("stream_options") and not body.get("stream"):
        raise Rejected("The 'stream_options' parameter is only allowed when 'stream' is enabled.")
    for field in unknown:
        if field in body:
            raise Rejected(f"{field}: Extra inputs are not permitted")


def _overflow(call, window):
    if BEDROCK.fullmatch(call.path):
        return Rejected("Input is too long for requested model.")
    if VERTEX.fullmatch(call.path):
        return Rejected("Prompt is too long", 413)
    if call.format == "anthropic":
        return Rejected(f"prompt is too long: {call.tokens} tokens > {window} maximum")
    wording = {
        "chat": f"Input tokens exceed the configured limit of {window} tokens. "
        f"Your messages resulted in {call.tokens} tokens. Please reduce the length of the messages.",
        "responses": "Your input exceeds the context window of this model. "
        "Please adjust your input and try again.",
    }
    return Rejected(wording[call.format], code="context_length_exceeded")


def _within_allowance(reply, body):
    said = [{"type": "text", "text": reply.text}]
    said += [{"type": "tool_use", "name": tool.name, "input": tool.input} for tool in reply.tools]
    said += [] if reply.thinking is None else [{"type": "thinking", "thinking": reply.thinking}]
    output = sum(billing.count(block, body["model"]) for block in said)
    allowance = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    if allowance and output > allowance:
        text = reply.text[: len(reply.text) * allowance // output]
        return structs.replace(reply, text=text, tools=[], stop="length"), allowance
    return reply, output


def _server_sent(event):
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + json.encode(event) + b"\n\n"


def _aws_frame(event):
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.encode({"bytes": base64.b64encode(json.encode(event)).decode()})
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *line):
        pass

    def handle(self):
        try:
            with contextlib.suppress(ConnectionError):
                super().handle()
        except Exception as crash:  # a fault of the script or of the stand-in fails the test on exit
            self.server.provider.crashes.append(crash)

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionError("the client left halfway through its request")
        path, body = unquote(self.path.partition("?")[0]), json.decode(raw or b"{}")
        cloud = BEDROCK.fullmatch(path) or VERTEX.fullmatch(path)
        if cloud:
            body |= {"model": cloud["model"], "stream": bool(cloud["stream"])}
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(FORMATS.get(path, "anthropic"), path, headers, body, self.client_address[1])
        if route := BATCHES.fullmatch(path):
            self._batches(call, route)
        elif path == "/v1/messages/count_tokens":
            self._json({"input_tokens": billing.positions("anthropic", body)[-1].tokens})
        elif self.command == "POST" and (cloud or path in ("/v1/messages", *FORMATS)):
            self._model_call(call, len(raw))
        else:
            self._fail(call, Failure(404, "Not found", "not_found_error"))

    do_GET = do_POST

    def _model_call(self, call, size):
        answer, streams = self.server.provider.answer(call, size), call.body.get("stream")
        if not isinstance(answer, Failure):
            self._stream(call, replies.EVENTS[call.format](call, answer)) if streams else self._json(answer)
        elif streams and answer.in_stream:
            self._stream(call, replies.error_events(call, answer))
        else:
            self._fail(call, answer)

    def _batches(self, call, route):
        provider = self.server.provider
        if self.command == "GET" and not route["id"]:
            listed = [provider.describe(batch) for batch in reversed(provider.batches.values())]
            return self._json({"data": listed, "has_more": False})
        if not route["id"]:
            ids = [request["custom_id"] for request in call.body["requests"]]
            if not ids or len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]{1,64}", i) for i in ids):
                complaint = "requests: each needs a unique custom_id that matches ^[a-zA-Z0-9_-]{1,64}$"
                return self._fail(call, Failure(400, complaint, "invalid_request_error"))
            batch = Batch(f"msgbatch_{len(provider.batches) + 1}", call.body["requests"])
            provider.batches[batch.id] = batch
            return self._json(provider.describe(batch))
        batch = provider.batches.get(route["id"])
        if not batch or (route["action"] == "results" and batch.status != "ended"):
            return self._fail(call, Failure(404, "Not found", "not_found_error"))
        if route["action"] == "results":
            return self._send(200, "application/x-jsonl", json.Encoder().encode_lines(batch.results))
        if not route["action"]:
            provider.poll(batch)
        elif batch.status == "in_progress":
            batch.status = "canceling"
        return self._json(provider.describe(batch))

    def _fail(self, call, failure):
        self._json(replies.error_body(call, failure), failure.status, failure.headers)

    def _json(self, body, status=200, headers=None):
        self._send(status, "application/json", json.encode(body), headers)

    def _stream(self, call, events):
        if BEDROCK.fullmatch(call.path):
            return self._send(200, "application/vnd.amazon.eventstream", b"".join(map(_aws_frame, events)))
        end = b"data: [DONE]\n\n" if call.format == "chat" else b""
        return self._send(200, "text/event-stream", b"".join(map(_server_sent, events)) + end)

    def _send(self, status, content_type, body, headers=None):
        """Compressed and in two chunks, as a proxy may deliver it."""
        headers = {"content-type": content_type, "transfer-encoding": "chunked", **(headers or {})}
        if "gzip" in self.headers.get("accept-encoding", ""):
            body, headers["content-encoding"] = gzip.compress(body, 1), "gzip"
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        chunks = body[: len(body) // 2], body[len(body) // 2 :], b""
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))

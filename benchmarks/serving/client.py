"""Shared by the serving benchmarks: a TCGA-sized model, request encoding, and a low-overhead HTTP client."""

import io
import socket

import httptools
import numpy as np
import orjson

import oncolatent
from oncolatent.data.simulation import simulate_bulk


def load_model_and_counts(model_directory, sample_count):
    """Train the model only if `model_directory` does not exist. Its quality has no effect on its speed."""
    data = simulate_bulk(cohort_count=33, patient_count=52, gene_count=20_500)
    data.X = data.X.astype(np.float32)
    if not model_directory.exists():
        oncolatent.train_ufdn(data, steps=50).save(model_directory)
    model = oncolatent.load(model_directory)
    return model, np.ascontiguousarray(data[:sample_count, model.metadata.genes].X)


def encode_json(**fields):
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def build_request(path, body):
    subtype = "octet-stream" if path.startswith("/npy") else "json"
    headers = f"Host: localhost\r\nContent-Type: application/{subtype}\r\nContent-Length: {len(body)}\r\n"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode() + body


class Connection:
    """Sends encoded requests over one socket."""

    def __init__(self, url):
        self._socket = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=600)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._buffer = memoryview(bytearray(2**18))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def send_request(self, message, keep_body=False):
        """Return the status code. With `keep_body`, store the response body in `body_chunks`."""
        self.body_chunks, self._keep_body, self._is_complete = [], keep_body, False
        self._socket.sendall(message)
        while not self._is_complete:
            if not (size := self._socket.recv_into(self._buffer)):
                raise ConnectionError("The server closed the connection.")
            self._parser.feed_data(self._buffer[:size])
        return self._parser.get_status_code()

    def on_body(self, chunk):
        if self._keep_body:
            self.body_chunks.append(chunk)

    def on_message_complete(self):
        self._is_complete = True


def find_worker_process(process):
    return next(child for child in process.children(recursive=True) if "--worker-id" in child.cmdline())

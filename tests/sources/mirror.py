"""A loopback server that implements the GDC's documented API and serves static files, with fault injection."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np

STAR_HEADER = (
    "# gene-model: GENCODE v36\n"
    "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\t"
    "tpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\n"
    + "".join(f"N_{name}\t\t\t9\t9\t9\t\t\t\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous"))
)


def build_star_file(genes, counts):
    """Return the content of a STAR counts file. `genes` has the columns id, symbol, type and length."""
    fpkms = 1e9 * counts / genes["length"].to_numpy() / max(counts[genes["type"] == "protein_coding"].sum(), 1)
    tpms = 1e6 * fpkms / max(fpkms.sum(), 1)
    rows = zip(genes["id"], genes["symbol"], genes["type"], np.int64(counts).tolist(), tpms, fpkms, strict=True)
    lines = (
        f"{gene_id}\t{symbol}\t{gene_type}\t{count}\t0\t0\t{tpm:.4f}\t{fpkm:.4f}\t{fpkm:.4f}\n"
        for gene_id, symbol, gene_type, count, tpm, fpkm in rows
    )
    return (STAR_HEADER + "".join(lines)).encode()


def build_gtf_file(gene_ids, symbols, lengths):
    """Return the content of a gzipped GTF file, in which each gene has an intron and two overlapping exons."""
    lines = ["##description: simulated\n"]
    for index, (gene_id, symbol, length) in enumerate(zip(gene_ids, symbols, lengths, strict=True)):
        offset, attributes = 100_000 * index, f'gene_id "{gene_id}"; gene_name "{symbol}";'
        records = [("gene", 1, 50_000 + length), ("exon", 1, 80), ("exon", 21, 100), ("exon", 50_101, 50_000 + length)]
        lines += [
            f"chr1\tHAVANA\t{feature}\t{offset + start}\t{offset + end}\t.\t+\t.\t{attributes}\n"
            for feature, start, end in records
        ]
    return gzip.compress("".join(lines).encode(), mtime=0)


class Mirror(ThreadingHTTPServer):
    """The server. `faults[path]` is a queue with one element for each upcoming request to `path`:

    - None: respond normally. A function: call it, then respond normally.
    - "throttle", "error": respond with 429 or 503. "stall": do not respond.
    - "disconnect": close the connection halfway through the body.
    - "truncate": send half of the body, with a matching Content-Length.
    - "corrupt": alter the content. "login page": send HTML with status 200.
    - "empty": send a file list without hits. "ignore range": ignore the Range header.
    """

    def __init__(self, max_page_size=40):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.release = "45.0"
        self.max_page_size = max_page_size
        self.hits = {}
        """The GDC's file records, by file ID."""
        self.file_contents = {}
        """By file ID."""
        self.static_files = {}
        """By path."""
        self.faults = defaultdict(list)
        self.requests = []
        """The target and the Range header of each request."""
        self.downloaded_ids = []
        self.stop_event = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop_event.set()
        self.shutdown()
        self.server_close()

    def publish_file(self, aliquot, cohort, content, preservation="OCT", **field_overrides):
        """Add a file to the GDC API, and return its ID."""
        md5 = hashlib.md5(content).hexdigest()
        file_id = str(uuid.uuid5(uuid.NAMESPACE_OID, aliquot + md5))
        portions = [{"analytes": [{"aliquots": [{"submitter_id": aliquot}]}]}]
        sample = {"submitter_id": aliquot[:16], "preservation_method": preservation, "portions": portions}
        self.file_contents[file_id] = content
        self.hits[file_id] = {
            "id": file_id,
            "file_id": file_id,
            "file_name": f"{file_id[::-1]}.rna_seq.augmented_star_gene_counts.tsv",
            "md5sum": md5,
            "file_size": len(content),
            "access": "open",
            "data_type": "Gene Expression Quantification",
            "analysis": {"workflow_type": "STAR - Counts"},
            "cases": [{"project": {"project_id": f"TCGA-{cohort}"}, "samples": [sample]}],
            **field_overrides,
        }
        return file_id

    def build_files_response(self, query, is_empty):
        hits = [hit for hit in self.hits.values() if match_filter(hit, query["filters"])]
        # The GDC guarantees no order without `sort`, so shuffle the hits for each page.
        hits.sort(key=lambda hit: hit["file_id"] if query.get("sort") else uuid.uuid4())
        start, size = int(query.get("from", 0)), min(int(query.get("size", 10)), self.max_page_size)
        fields = ["id", *query["fields"].split(",")]
        page = [] if is_empty else [select_fields(hit, fields) for hit in hits[start : start + size]]
        pagination = {"count": len(page), "total": len(hits), "size": size, "from": start}
        return json.dumps({"data": {"hits": page, "pagination": pagination}, "warnings": {}}).encode()

    def build_data_response(self, ids, is_corrupt):
        self.downloaded_ids += ids
        contents = {file_id: self.file_contents[file_id] for file_id in ids}
        if is_corrupt:
            contents[ids[0]] = contents[ids[0]].replace(b"\t1", b"\t2")
        if len(ids) == 1:
            return contents[ids[0]]
        members = {"MANIFEST.txt": b"id\tfilename\n"} | {
            f"{file_id}/{self.hits[file_id]['file_name']}": contents[file_id] for file_id in ids
        }
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return gzip.compress(buffer.getvalue(), compresslevel=1)


def match_filter(hit, condition):
    if condition["op"] == "and":
        return all(match_filter(hit, operand) for operand in condition["content"])
    node = hit
    for key in condition["content"]["field"].split("."):
        node = (node[0] if isinstance(node, list) else node)[key]
    return node in condition["content"]["value"]


def select_fields(node, fields):
    """Return the JSON `node` with only the dotted paths in `fields`."""
    if isinstance(node, list):
        return [select_fields(item, fields) for item in node]
    if not isinstance(node, dict):
        return node
    paths = [field.partition(".") for field in fields]
    subfields_by_key = {key: [subfield for head, _, subfield in paths if head == key] for key in node}
    return {key: select_fields(node[key], subfields) for key, subfields in subfields_by_key.items() if subfields}


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        mirror, path = self.server, unquote(urlsplit(self.path).path).lstrip("/")
        query = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        mirror.requests.append((self.path, self.headers.get("Range")))
        fault = mirror.faults[path].pop(0) if mirror.faults[path] else None
        if callable(fault):
            fault()
        if fault == "stall":
            return mirror.stop_event.wait(5)
        if fault in ("throttle", "error"):
            return self.send_body(b"Busy", 429 if fault == "throttle" else 503, {"Retry-After": "0"})
        if fault == "login page":
            return self.send_body(b"<html>Please sign in</html>", headers={"ETag": '"gateway"'})
        status, headers = 200, {}
        if path == "status":
            body = json.dumps({"status": "OK", "data_release": f"Data Release {mirror.release} - May 4, 2026"}).encode()
        elif path == "files":
            body = mirror.build_files_response(query, fault == "empty")
        elif path == "data":
            body = mirror.build_data_response(query["ids"], fault == "corrupt")
        elif path in mirror.static_files:
            body = mirror.static_files[path]
            headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
            if fault == "corrupt":
                body = body[: len(body) // 2] + bytes(8) + body[len(body) // 2 + 8 :]
            if (requested_range := self.headers.get("Range")) and fault != "ignore range":
                status, body = 206, body[int(requested_range.removeprefix("bytes=").rstrip("-")) :]
        else:
            status, body = 404, b"Not found"
        if fault == "truncate":
            body = body[: len(body) // 2]
        self.send_body(body, status, headers, should_disconnect=fault == "disconnect")

    do_GET = do_POST = handle_request

    def send_body(self, body, status=200, headers=None, should_disconnect=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if should_disconnect else body)

    def log_message(self, *_):
        pass

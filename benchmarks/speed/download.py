"""Time a GDC download, from the file list to a matrix, against a script that uses httpx and pandas.

    python -m benchmarks.speed.download STAR_FILE.gz

The server is the test suite's mirror on loopback, so this measures the client and not a network.
"""

import gzip
import hashlib
import io
import multiprocessing
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import httpx
import pandas as pd

from oncolatent.sources.release_sync import build_manifest, sync_release
from tests.sources.mirror import Mirror

FILE_COUNT = 200


def serve_mirror(star_file, url_queue):
    mirror = Mirror(max_page_size=1_000)
    content = gzip.decompress(Path(star_file).read_bytes())
    for index in range(FILE_COUNT):
        mirror.publish_file(f"TCGA-00-{index:04}-01A", "LIHC", content.replace(b"v36", f"v36 {index}".encode(), 1))
    archive = cache(mirror.build_data_response)
    mirror.build_data_response = lambda ids, is_corrupt: archive(tuple(ids), is_corrupt)
    url_queue.put(mirror.url)
    mirror.serve_forever()


def download_with_oncolatent(url):
    with (
        tempfile.TemporaryDirectory() as directory,
        sync_release(build_manifest("gdc", url), Path(directory, "gdc"), url),
    ):
        pass


def download_with_script(url):
    """Download with the same chunk size, thread count and checksums as the product."""
    files = {file.id: file for file in build_manifest("gdc", url).files}

    def fetch_counts(ids):
        counts = {}
        response = httpx.post(f"{url}/data", json={"ids": ids}, timeout=600)
        with tarfile.open(fileobj=io.BytesIO(response.content), mode="r|gz") as archive:
            for member in archive:
                if file := files.get(member.name.partition("/")[0]):
                    content = archive.extractfile(member).read()
                    assert hashlib.md5(content).hexdigest() == file.version
                    columns = ["gene_id", "gene_type", "unstranded"]
                    table = pd.read_csv(io.BytesIO(content), sep="\t", skiprows=1, index_col=0, usecols=columns)
                    counts[file.sample] = table["unstranded"][table["gene_type"] == "protein_coding"]
        return pd.DataFrame(counts)

    with ThreadPoolExecutor(4) as pool, tempfile.TemporaryDirectory() as directory:
        chunks = [[*files][start : start + 25] for start in range(0, len(files), 25)]
        pd.concat(pool.map(fetch_counts, chunks), axis=1).to_parquet(Path(directory, "counts.parquet"))


if __name__ == "__main__":
    url_queue = multiprocessing.Queue()
    multiprocessing.Process(target=serve_mirror, args=(sys.argv[1], url_queue), daemon=True).start()
    url = url_queue.get()
    # Warm-up: the server builds and caches its archives.
    download_with_oncolatent(url)
    for method in (download_with_oncolatent, download_with_script):
        start_time = time.perf_counter()
        method(url)
        print(f"{method.__name__}: {1_000 * (time.perf_counter() - start_time) / FILE_COUNT:.0f} ms per file")

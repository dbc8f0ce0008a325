"""A stand-in for Prometheus that holds synthetic AMF rows, so that sources can be timed."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np

from fedslice.federation.latency.synthetic import SOURCE_COLUMN, synthetic_amf

STEP_S = 60
_DISTINCT_ROWS = 100_003


@contextmanager
def synthetic_source(path: Path, slices: int = 10) -> Iterator[Path]:
    """Write a source file, and answer its queries on loopback: a row a minute for each slice."""
    rows = synthetic_amf(_DISTINCT_ROWS, seed=1).drop(columns=SOURCE_COLUMN)
    rows["ram_limit"] = rows["ram_limit"].str.removesuffix("M")
    values = {f"avg({name})": cells.to_numpy(str) for name, cells in rows.items()}

    @cache  # so that a repeated call times fedslice alone
    def answer(query: str, start: float, end: float) -> bytes:
        times = np.arange(int(start), int(end) + 1, STEP_S)
        result = []
        for number in range(slices):
            own = values[query][(times // STEP_S * slices + number) % _DISTINCT_ROWS]
            points = list(zip(times.tolist(), own.tolist(), strict=True))
            result.append({"metric": {"slice": f"slice-{number + 1:02}"}, "values": points})
        return json.dumps({"status": "success", "data": {"result": result}}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(answer(form["query"], float(form["start"]), float(form["end"])))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        keys = {
            "prometheus": f"http://127.0.0.1:{server.server_port}",
            "columns": dict(zip(rows, values, strict=True)),
            "slice_label": "slice",
            "step": f"{STEP_S}s",
            "sla": "9s",
        }
        path.write_text(json.dumps(keys))
        threading.Thread(target=server.serve_forever).start()
        try:
            yield path
        finally:
            server.shutdown()

"""Range queries over Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics also have."""

import base64
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import requests
import urllib3

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.periods import duration_text
from fedslice.common.progress import Notify
from fedslice.federation.latency.metrics.source_file import Credentials, SourceFile

MAX_POINTS = 11_000  # of a series in one answer: Prometheus refuses more
MAX_ANSWER_BYTES = 2**28


@dataclass(frozen=True)
class Series:
    """A series' points within one answer. A value that is not finite is NaN."""

    labels: dict[str, str]
    times_ms: FloatArray
    values: FloatArray


class _TooLargeError(UserError):
    """An answer that might fit if it covered less time."""


class PrometheusClient:
    """Queries the server of a source file in `folder`, which it never quotes if `confidential`."""

    def __init__(self, keys: SourceFile, folder: Path, notify: Notify, confidential: bool) -> None:
        self._keys, self._notify, self._confidential = keys, notify, confidential
        self._address = "the server" if confidential else str(keys.prometheus)
        self._verify = str(folder / keys.ca_file.expanduser()) if keys.ca_file else True
        self._secrets: list[str] = []
        self._authorization = None
        if keys.auth:
            secret = credential = _secret(keys.auth, folder)
            if keys.auth.username:
                credential = base64.b64encode(f"{keys.auth.username}:{secret}".encode()).decode()
            self._secrets = [credential, secret]
            self._authorization = f"{'Basic' if keys.auth.username else 'Bearer'} {credential}"

    def query_range(self, query: str, steps_ms: range) -> Iterator[Series]:
        """Yield a query's series at these Unix times, in as many parts as the limits ask for."""
        start, points = 0, MAX_POINTS
        while part := steps_ms[start : start + points]:
            try:
                yield from self._series(query, part)
                start += len(part)
            except _TooLargeError:
                if len(part) == 1:
                    raise
                points = len(part) // 2

    def _series(self, query: str, steps_ms: range) -> list[Series]:
        times = {"start": steps_ms[0], "end": steps_ms[-1], "step": steps_ms.step}
        form = {key: f"{ms / 1000:.3f}" for key, ms in times.items()}
        status, body = self._post(form | {"query": query, "timeout": f"{self._keys.timeout:.3f}"})
        if status in (401, 403):
            raise UserError(f"{self._address} refused access (HTTP {status}); see the key auth")
        try:
            answer = json.loads(body)
            if answer["status"] == "success":
                for warning in answer.get("warnings") or ():
                    self._notify(f"{self._address} warns: {self._quoted(warning)}")
                return [_as_series(each) for each in answer["data"]["result"]]
            problem = str(answer["error"])
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{self._address} answered with HTTP {status}, and not as Prometheus's API does"
            ) from None
        kind = _TooLargeError if "too many samples" in problem else UserError
        raise kind(f"{self._address} refused the query (HTTP {status}): {self._quoted(problem)}")

    def _post(self, form: dict[str, str]) -> tuple[int, bytearray]:
        timeout_s, body = self._keys.timeout, bytearray()
        deadline = time.monotonic() + timeout_s
        try:
            with requests.post(
                f"{self._keys.prometheus}/api/v1/query_range",
                data=form,
                headers=self._keys.headers,
                auth=self._authorised if self._authorization else None,
                verify=self._verify,
                timeout=timeout_s,
                allow_redirects=False,  # the secret is for this address alone
                stream=True,
            ) as response:
                # The library's timeout is for each read, so a trickle would never reach it.
                while part := response.raw.read1(2**20, decode_content=True):
                    body += part
                    if time.monotonic() > deadline:
                        raise requests.Timeout
                    if len(body) > MAX_ANSWER_BYTES:
                        raise _TooLargeError(f"its answer is over {MAX_ANSWER_BYTES >> 20} MiB")
                return response.status_code, body
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            problem = f"did not answer within {duration_text(timeout_s)}; see the key timeout"
        except (OSError, urllib3.exceptions.HTTPError) as error:
            problem = f"cannot be reached: {self._quoted(_first_cause(error))}"
        raise UserError(f"{self._address} {problem}")

    def _authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = str(self._authorization)
        return request

    def _quoted(self, words: object) -> str:
        if self._confidential:
            return "run `fedslice latency fetch` on the slice's own node to read why"
        text = str(words)
        for secret in self._secrets:  # a proxy may echo what it was sent
            text = text.replace(secret, "***")
        return text[:500]


def _as_series(result: dict[str, Any]) -> Series:
    if "histograms" in result:
        raise UserError("its query gives histograms; take a number of them, as a quantile is")
    times, values = np.array(result["values"], dtype=object).reshape(-1, 2).astype(float).T
    return Series(
        result["metric"], (times * 1000).round(), np.where(np.isinf(values), np.nan, values)
    )


def _first_cause(error: BaseException) -> object:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or error


def _secret(auth: Credentials, folder: Path) -> str:
    """Read the secret anew for each fetch, since tokens are rotated. No message names its place.

    A user may have pasted the secret itself where its variable's or file's name belongs.
    """
    kind = "password" if auth.username else "token"
    if file := auth.token_file or auth.password_file:
        place = f"the file that auth.{kind}_file names"
        try:
            secret = (folder / file.expanduser()).read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise UserError(f"cannot read {place}: {error.strerror}") from None
    else:
        place = f"the environment variable that auth.{kind}_env names"
        secret = os.environ.get(str(auth.token_env or auth.password_env), "").strip()
    if not secret:
        raise UserError(f"{place} is empty or not set")
    if not secret.isprintable() or (kind == "token" and not secret.isascii()):
        raise UserError(f"{place} holds more than a {kind}")
    return secret

"""Whom the console answers: this machine, or whoever has the token, and no other site's page."""

import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from flask import Request
from flask.typing import ResponseReturnValue

from fedslice.common.errors import UserError

TOKEN_VARIABLE = "FEDSLICE_TOKEN"
MIN_TOKEN_LENGTH = 16


def read_token(token: str | None) -> str | None:
    """Return the token that is given, or else the environment's, if there is one."""
    token = token or os.environ.get(TOKEN_VARIABLE) or None
    if token is not None and len(token) < MIN_TOKEN_LENGTH:
        raise UserError(
            f"the console's token ({TOKEN_VARIABLE}) needs {MIN_TOKEN_LENGTH} characters or more"
        )
    return token


def is_loopback(host: str) -> bool:
    """Tell whether a name or an address can stand only for this machine. No name is looked up."""
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(request: Request, token: str | None, *, any_host: bool) -> ResponseReturnValue | None:
    """Return the answer to a request that must not be served.

    With `any_host`, a request may come under any name that Flask's `TRUSTED_HOSTS` lets through.
    """
    if token is not None:
        if not _carries(request, token):
            problem = "give the console's token, as the password or as a bearer token"
            return {"error": problem}, 401, {"WWW-Authenticate": 'Basic realm="fedslice"'}
    elif not is_loopback(request.remote_addr or "localhost"):  # a Unix socket has no address
        return {"error": f"other machines are answered only if {TOKEN_VARIABLE} is set"}, 403
    elif not any_host and not is_loopback(urlsplit(request.host_url).hostname or ""):
        # Such a request comes from a web page whose name was made to point here.
        return {"error": "Host: without a token the console answers only as localhost"}, 400
    if request.method not in ("GET", "HEAD", "OPTIONS") and _from_another_site(request):
        return {"error": "a page of another site may not send this request"}, 403
    return None


def _carries(request: Request, token: str) -> bool:
    given = request.authorization
    secret = (given.token or given.password or "") if given else ""
    return hmac.compare_digest(secret.encode(), token.encode())


def _from_another_site(request: Request) -> bool:
    """Browsers send one of these headers with every POST. Programs send neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    return request.origin is not None and request.origin.partition("://")[2] != request.host

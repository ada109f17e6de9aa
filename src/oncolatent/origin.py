"""The same-origin check of the service and of the dashboard."""

from collections.abc import Mapping


def is_cross_origin(headers: Mapping[str, str]) -> bool:
    """Return whether a browser sent the request for another origin, which includes another port of this machine."""
    host = headers.get("host", "localhost").lower()
    if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
        return True
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin")

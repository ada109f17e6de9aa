"""The definition of a credential, for every message, record and file that must not contain one."""

import re

_MASK = "***"
_SECRET_NAME = re.compile(
    r"PASSWORD|PASSWD|PASSPHRASE|SECRET|WEBHOOK|SIGNATURE|CONNECTION_?STRING"
    r"|(?:TOKEN|APIKEY|ACCOUNTKEY|ACCESSKEY|CREDENTIAL|[_-]KEY)$|(?:^|[_-])(?:PASS|PWD|SAS|SIG)$",
    re.IGNORECASE,
)
_PATH_NAME = re.compile(r"_(?:FILE|PATH|DIR)$", re.IGNORECASE)
# The repetitions are bounded, so that the time is linear in the length of the text.
_USER_INFO = re.compile(
    r"""
    (?<=://) (?:
        # A password, in which people leave "/" and "@" unescaped. "host:5000/name@1" has a port and no password.
        [^\s/:\[]{0,256} : (?!\d{1,5}/) \S{0,2048}
        # Over HTTP, a user name alone is a token. It is not in ssh://user@host or abfss://container@account.
        | (?: (?<=http://) | (?<=https://) ) [^\s/]{1,2048}
    ) @
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A parameter of a URL's query or of a connection string.
_PARAMETER = re.compile(r"(?:(?<=[?&;])|\b(?=password=|AccountKey=))(?P<name>[\w-]{1,64})=[^\s?&;'\"]+", re.IGNORECASE)


def redact_credentials(text: str) -> str:
    """Replace the credentials of every URL and connection string in `text` with asterisks."""
    return _PARAMETER.sub(_redact_parameter, _USER_INFO.sub(f"{_MASK}@", text))


def remove_credentials(url: str) -> str:
    """Return `url` without its credentials, for a URL that is opened or used later."""
    url = _USER_INFO.sub("", url)
    return url.partition("?")[0] if has_credentials(url) else url


def has_credentials(text: str) -> bool:
    return redact_credentials(text) != text


def is_secret_variable(name: str, value: str) -> bool:
    """Return whether the name or the value of an environment variable indicates a credential."""
    if name.lower().endswith("_proxy") and "://" not in value:
        # HTTP clients accept a proxy without a scheme.
        value = f"http://{value}"
    return has_credentials(value) or _is_secret_name(name)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PATH_NAME.search(name)


def _redact_parameter(match: re.Match[str]) -> str:
    return f"{match['name']}={_MASK}" if _is_secret_name(match["name"]) else match[0]

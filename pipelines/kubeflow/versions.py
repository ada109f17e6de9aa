"""The versions of the Kubeflow Pipelines server, which rejects a pipeline with a field that it does not know."""

import re

type Version = tuple[int, int]

# Earlier servers reject `secretAsEnv.optional`, which kfp writes for every secret.
MIN_VERSION = (2, 15)
MIN_RUN_TIMEOUT_VERSION = (2, 17)
MIN_RETRY_POLICY_VERSION = (2, 18)


def parse_version(tag: str) -> Version | None:
    """Return the major and minor version of a tag such as "2.15.0-rc.1", or None for one such as "unknown"."""
    match = re.match(r"v?(\d+)\.(\d+)", tag)
    return (int(match[1]), int(match[2])) if match else None


def format_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"

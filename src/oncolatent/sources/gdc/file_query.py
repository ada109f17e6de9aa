"""Query of the GDC's `/files` endpoint for TCGA's STAR counts, and selection of one file per sample."""

import re
from typing import Any

import orjson
import pandas as pd

from oncolatent.data.samples.tcga import SAMPLE_PREFIX_LENGTH, TCGA_CODES, find_replicate_aliquots, get_cohort_name
from oncolatent.errors import InputError, format_names
from oncolatent.sources.http_client import HttpClient, RetryableError, SourceError, resolve_base_url
from oncolatent.sources.manifest import FileEntry, Manifest

API_URL = "https://api.gdc.cancer.gov"

_PAGE_SIZE = 1_000
_PROJECT_FIELD = "cases.project.project_id"
_SAMPLE_FIELD = "cases.samples.submitter_id"
_ALIQUOT_FIELD = "cases.samples.portions.analytes.aliquots.submitter_id"
_PRESERVATION_FIELD = "cases.samples.preservation_method"
_ANNOTATION_FIELDS = ("annotations.category", "annotations.classification", "annotations.status")
_REQUESTED_FIELDS = (
    *("file_id", "file_name", "md5sum", "file_size"),
    *(_PROJECT_FIELD, _SAMPLE_FIELD, _ALIQUOT_FIELD, _PRESERVATION_FIELD, *_ANNOTATION_FIELDS),
)
# TCGA's redaction categories, and its "do not use" flag.
_WITHDRAWAL_CATEGORIES = {
    "administrative compliance",
    "duplicate case",
    "genotype mismatch",
    "subject identity unknown",
    "subject withdrew consent",
    "tumor tissue origin incorrect",
    "tumor type incorrect",
    "item flagged dnu",
}

type Hit = dict[str, Any]
"""The record of one file, an element of `data.hits` in the response."""


def parse_cohort_codes(cohorts: str) -> list[str]:
    """Return the sorted TCGA codes of the comma-separated names in `cohorts`."""
    codes = sorted({get_cohort_name(name) for name in cohorts.split(",") if name.strip()})
    if unknown_codes := [code for code in codes if code not in TCGA_CODES]:
        raise InputError(
            f"Unknown TCGA cohort {format_names(unknown_codes)}. "
            f"Choose from {format_names(TCGA_CODES, len(TCGA_CODES))}."
        )
    return codes


def list_files(client: HttpClient, mirror: str, cohorts: str) -> Manifest:
    """List one file per sample of `cohorts` (all 33 if empty), sorted by barcode."""
    api_url = resolve_base_url(mirror, API_URL)
    requested_codes = parse_cohort_codes(cohorts)
    hits = _fetch_hits(client, api_url, requested_codes or list(TCGA_CODES))
    entries = _select_file_per_sample([hit for hit in hits if not _is_withdrawn(hit)])
    if missing_codes := sorted({*requested_codes} - {entry.cohort for entry in entries}):
        raise SourceError(f"{api_url} lists no open STAR counts for {format_names(missing_codes)}.")
    return Manifest(source="gdc", title=f"GDC {_fetch_release_number(client, api_url)}".strip(), files=entries)


def _build_query(cohort_codes: list[str]) -> dict[str, Any]:
    allowed_values = {
        _PROJECT_FIELD: [f"TCGA-{code}" for code in cohort_codes],
        "data_type": ["Gene Expression Quantification"],
        "analysis.workflow_type": ["STAR - Counts"],
        "access": ["open"],
    }
    filters = [{"op": "in", "content": {"field": field, "value": values}} for field, values in allowed_values.items()]
    # Without a sort order, pages may overlap.
    return {"filters": {"op": "and", "content": filters}, "fields": ",".join(_REQUESTED_FIELDS), "sort": "file_id:asc"}


def _fetch_hits(client: HttpClient, api_url: str, cohort_codes: list[str]) -> list[Hit]:
    url, query = f"{api_url}/files", _build_query(cohort_codes)
    hits: list[Hit] = []
    reported_totals: set[int] = set()

    def fetch_remaining_pages() -> list[Hit]:
        while not reported_totals or len(hits) < max(reported_totals):
            response = _request_json(client, "POST", url, json={**query, "size": _PAGE_SIZE, "from": len(hits)})
            try:
                page, total = list(response["data"]["hits"]), int(response["data"]["pagination"]["total"])
            except (LookupError, TypeError, ValueError) as error:
                raise RetryableError("the response is not a file list") from error
            # Accepting an empty page would make all later files appear to be withdrawn.
            if not total or (not page and len(hits) < total):
                raise RetryableError("the file list has an empty page")
            hits.extend(page)
            reported_totals.add(total)
            if len(reported_totals) > 1 or len({_get_required_value(hit, "file_id") for hit in hits}) < len(hits):
                hits.clear()
                reported_totals.clear()
                raise RetryableError("the file list changed between two pages")
        return hits

    return client.call_with_retries(url, fetch_remaining_pages, get_progress=lambda: len(hits))


def _select_file_per_sample(hits: list[Hit]) -> list[FileEntry]:
    """Prefer frozen tissue to FFPE, then apply the replicate rule of data validation."""
    candidates = [(_parse_hit(hit), "FFPE" in _get_values(hit, _PRESERVATION_FIELD)) for hit in hits]
    frozen_samples = {entry.sample[:SAMPLE_PREFIX_LENGTH] for entry, is_ffpe in candidates if not is_ffpe}
    entries = [
        entry
        for entry, is_ffpe in candidates
        if not is_ffpe or entry.sample[:SAMPLE_PREFIX_LENGTH] not in frozen_samples
    ]
    entries.sort(key=lambda entry: (entry.sample, entry.id))
    redundant_mask = find_replicate_aliquots(pd.Index([entry.sample for entry in entries], dtype=object))
    return [entry for entry, is_redundant in zip(entries, redundant_mask, strict=True) if not is_redundant]


def _parse_hit(hit: Hit) -> FileEntry:
    return FileEntry(
        name=_get_required_value(hit, "file_name"),
        version=_get_required_value(hit, "md5sum"),
        size=int(_get_required_value(hit, "file_size")),
        id=_get_required_value(hit, "file_id"),
        sample=min(_get_values(hit, _ALIQUOT_FIELD), default="") or _get_required_value(hit, _SAMPLE_FIELD),
        cohort=get_cohort_name(_get_required_value(hit, _PROJECT_FIELD)),
    )


def _is_withdrawn(hit: Hit) -> bool:
    """Return whether the file has a redaction or a "do not use" annotation that has not been rescinded."""
    for annotation in hit.get("annotations") or ():
        category, classification, status = (
            "".join(_get_values(annotation, key)).lower() for key in ("category", "classification", "status")
        )
        if status != "rescinded" and (classification == "redaction" or category in _WITHDRAWAL_CATEGORIES):
            return True
    return False


def _get_required_value(hit: Hit, field: str) -> str:
    if not (values := _get_values(hit, field)):
        file_description = "".join(f" for file {file_id}" for file_id in _get_values(hit, "id"))
        raise SourceError(
            f"The GDC file list has no field {field!r}{file_description}. If the GDC renamed it, upgrade oncolatent."
        )
    return min(values)


def _get_values(node: Any, field: str) -> list[str]:
    """Return all values at the dotted path `field` of the JSON `node`, flattening lists at any level."""
    if isinstance(node, list):
        return [value for item in node for value in _get_values(item, field)]
    if not field:
        return [] if node is None else [str(node)]
    key, _, remaining_path = field.partition(".")
    return _get_values(node.get(key), remaining_path) if isinstance(node, dict) else []


def _fetch_release_number(client: HttpClient, api_url: str) -> str:
    """Return the data release number, or "" on failure: the field is undocumented, and only used in the run's name."""
    try:
        status = _request_json(client, "GET", f"{api_url}/status")
    except RetryableError, SourceError:
        return ""
    match = re.search(r"\d+(\.\d+)?", "".join(_get_values(status, "data_release")))
    return match[0] if match else ""


def _request_json(client: HttpClient, method: str, url: str, **request_options: Any) -> Any:
    with client.stream_response(method, url, **request_options) as response:
        try:
            return orjson.loads(response.read())
        except orjson.JSONDecodeError as error:
            raise RetryableError("the response is not valid JSON") from error

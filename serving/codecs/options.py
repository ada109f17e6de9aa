"""Validating the options of a request, from a JSON document or from a query string."""

from functools import cache
from typing import Any, get_args, get_origin
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError

from oncolatent.errors import InputError
from oncolatent.models.ufdn.interpolation import parse_mixture

# Listing a million validation errors would take a gigabyte of memory.
_MAX_LISTED_ERRORS = 1_000


def validate_document[Schema: BaseModel](schema: type[Schema], document: object, strict: bool = True) -> Schema:
    """Return `document` as an instance of `schema`, or raise InputError with its first three errors."""
    try:
        return schema.model_validate(document, strict=strict)
    except ValidationError as error:
        if error.error_count() > _MAX_LISTED_ERRORS:
            raise InputError(f"The request has {error.error_count():,} unknown or malformed fields.") from None
        messages = [
            f"{'.'.join(map(str, details['loc'])) or 'body'}: {details['msg']}"
            for details in error.errors(include_input=False)[:3]
        ]
        raise InputError("; ".join(messages) + ".") from None


def parse_query[Schema: BaseModel](schema: type[Schema], query: bytes) -> Schema:
    document: dict[str, Any] = {}
    for name, values in parse_qs(query.decode(errors="replace"), keep_blank_values=True).items():
        if name in _find_list_fields(schema):
            document[name] = values
        elif len(values) == 1:
            document[name] = values[0]
        else:
            raise InputError(f"The query parameter {name!r} is given {len(values)} times. Specify it once.")
    if "to" in document:
        document["to"] = parse_mixture(document["to"])
    return validate_document(schema, document, strict=False)


def reject_query(query: bytes) -> None:
    """Raise InputError if a JSON route has a query. Its options, such as a pinned model, would be ignored."""
    if query:
        raise InputError("This route accepts options in the JSON body, and none in the query.")


@cache
def _find_list_fields(schema: type[BaseModel]) -> set[str]:
    """Return the fields that a query specifies by repeating their name."""
    return {
        name
        for name, field in schema.model_fields.items()
        if any(get_origin(member) is list for member in get_args(field.annotation))
    }

"""The input and output specs of the BentoML APIs, from which BentoML's clients build their methods.

They are the JSON routes' schemas with tensors for the matrices, so that a client sends and receives NumPy arrays.
"""

from typing import Annotated, Any

import numpy as np
from bentoml import IODescriptor
from bentoml.validators import DType
from starlette.requests import Request

from oncolatent.serving.api import request_schemas, response_schemas

Float32Array = Annotated[np.ndarray, DType("float32")]


class _UnparsedRequest(IODescriptor):
    request: Any


class SampleInput(request_schemas.ModelOptions, request_schemas.MatrixFields, IODescriptor):
    values: np.ndarray  # type: ignore[assignment]

    @classmethod
    async def from_http_request(cls, request: Request, serde: Any) -> IODescriptor:
        """Pass the request to the API method unparsed, so that it gets the same parser as every other route.

        BentoML's parser would block the event loop, build the matrix before its size is checked, and log the user's
        data with a validation error.
        """
        return _UnparsedRequest(request=request)


class InterpolateInput(request_schemas.RankedInterpolationOptions, SampleInput):
    pass


class EmbedOutput(response_schemas.EmbedResponse, IODescriptor):
    latent: Float32Array  # type: ignore[assignment]


class ClassifyOutput(response_schemas.ClassifyResponse, IODescriptor):
    pass


class InterpolateOutput(response_schemas.InterpolateResponse, IODescriptor):
    values: Float32Array  # type: ignore[assignment]

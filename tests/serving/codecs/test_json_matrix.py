import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oncolatent.serving.api.routes import ROUTES
from oncolatent.serving.codecs.json_matrix import parse_matrix_body
from oncolatent.serving.settings import Limits
from oncolatent.settings import read_settings

NAMES = st.sampled_from(["]", "]]", '"values":[[1]]', '"genes":["x"]', "\\", "é", "a,b"]) | st.text(max_size=4)
NUMBERS = st.floats(-(2**40), 2**40) | st.integers(-(2**40), 2**40)


@given(data=st.data(), indent=st.sampled_from([None, 2, "\t"]), escape_keys=st.booleans())
def test_any_json_formatting_parses_like_standard_parser(data, indent, escape_keys):
    genes, samples = (data.draw(st.lists(NAMES, min_size=1, max_size=4)) for _ in range(2))
    rows = st.lists(NUMBERS, min_size=len(genes), max_size=len(genes))
    fields = {"genes": genes, "samples": samples, "units": "counts", "values": [data.draw(rows) for _ in samples]}
    text = json.dumps(dict(data.draw(st.permutations(list(fields.items())))), indent=indent)
    text = text.replace('"values":', '"\\u0076alues":') if escape_keys else text
    limits = Limits.from_settings(read_settings())
    _, actual = parse_matrix_body(ROUTES["/embed"].request_schema, memoryview(text.encode()), limits)
    assert (list(actual.gene_names), actual.sample_names) == (genes, samples)
    np.testing.assert_array_equal(actual.values, np.float32(fields["values"]))

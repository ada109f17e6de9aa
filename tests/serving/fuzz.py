"""Fuzz every route with schemathesis, from the service's OpenAPI document. test_fuzz.py runs a few cases.

    python -m tests.serving.fuzz [CASES_PER_ROUTE] [SEED]

No response may be a 500, and the document must describe the status, headers and body of each.
"""

import io
import sys
import tempfile
from collections import Counter
from pathlib import Path

import hypothesis
import numpy as np
import pandas as pd
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

import oncolatent
from oncolatent.data.simulation import simulate_bulk, simulate_cells
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
EXTREME_VALUES = st.sampled_from([0.0, -1.0, 1e-40, 40.0, 1e14, 3e38, 1e300])


def insert_example_data(case, draw, examples):
    """Put real genes into `case`, since random ones fail the first check. Return extra arguments for the request."""
    description, example = draw(st.sampled_from(examples))
    values = np.array(example["values"][: draw(st.integers(1, 3))])
    if draw(st.integers(0, 3)) == 3:
        values[0, :: draw(st.sampled_from([1, 2, 10, 1_000]))] = draw(EXTREME_VALUES)
    options = case.body if case.media_type == "application/json" else case.query
    if not isinstance(options, dict):
        return {}
    for name in draw(st.sets(st.sampled_from(["samples", "source", "only", "cohort"]), min_size=3)):
        options.pop(name, None)
    options["model"] = description["model"]
    if "to" in options:
        options["to"] = draw(st.sampled_from(description["cohorts"] or [None]))
    if case.path == "/decode":
        options["latent"] = values[:, : description["latent_dim"]].tolist()
    elif case.method == "POST":
        options["units"] = draw(st.sampled_from([example["units"]] * 5 + ["counts", "tpm", "relative"]))
        if case.path.startswith("/npy"):
            np.save(file := io.BytesIO(), values)
            case.body = file.getvalue()
        elif case.path.startswith("/upload"):
            table = pd.DataFrame(values, columns=example["genes"]).rename(index="s{}".format).to_csv()
            case.body = {"file": table}
            return {"files": {"file": ("samples.csv", table)}}
        else:
            options |= {"genes": example["genes"], "values": values.tolist()}
    return {}


def fuzz_routes(url, case_count, seed):
    """Return the number of responses for each path and status code."""
    session, status_counts = requests.Session(), Counter()
    session.trust_env = False
    schema = schemathesis.openapi.from_dict(session.get(f"{url}/openapi.json").json())
    examples = [
        (description, session.get(f"{url}/example", params={"model": description["model"]}).json())
        for description in session.get(f"{url}/models").json()["models"]
    ]

    def fuzz_operation(operation):
        valid_cases, invalid_cases = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=case_count, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
        )
        @hypothesis.given(st.sampled_from(["example", "example", "valid", "invalid"]), st.data())
        def run_case(case_type, data):
            case = data.draw(invalid_cases if case_type == "invalid" else valid_cases)
            arguments = insert_example_data(case, data.draw, examples) if case_type == "example" else {}
            response = case.call_and_validate(url, session=session, checks=CHECKS, **arguments)
            status_counts[operation.path, response.status_code] += 1

        run_case()

    for result in schema.get_all_operations():
        fuzz_operation(result.ok())
    return status_counts


def main(directory, case_count=500, seed=0):
    bulk = simulate_bulk(cohort_count=3, patient_count=48, gene_count=400)
    oncolatent.train_ufdn(bulk, steps=250).save(directory / "ufdn")
    oncolatent.train_vae(simulate_cells(cell_count=240, gene_count=500)).save(directory / "vae")
    models, log_path = [str(directory / "ufdn"), str(directory / "vae")], directory / "log"
    with (
        log_path.open("wb") as log_file,
        run_service(models, Workspace.from_path(directory), output=log_file) as service,
    ):
        try:
            status_counts = fuzz_routes(service.url, case_count, seed)
        finally:
            print(*(line for line in log_path.read_text().splitlines() if "[INFO]" not in line), sep="\n")
    print(pd.Series(status_counts).unstack(fill_value=0), f"{status_counts.total():,} cases, 0 failures.", sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), *map(int, sys.argv[1:]))

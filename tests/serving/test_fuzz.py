from oncolatent.serving.api.routes import ROUTES

from .fuzz import fuzz_routes


def test_fuzzed_requests_get_documented_responses(server):
    status_counts = fuzz_routes(server.url, case_count=8, seed=0)
    # If a route rejected every case, nothing would have checked the schema of its successful responses.
    assert {path for path, status_code in status_counts if status_code == 200} == ROUTES.keys()

import subprocess
import sys

import pytest


def list_imported_modules(statement):
    script = f"import sys\n{statement}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


@pytest.mark.parametrize(
    ("statement", "forbidden_modules"),
    [
        ("import oncolatent.cli", {"numpy", "pandas", "torch", "mlflow", "kfp"}),
        (
            "import oncolatent.models.ufdn.training.fit, oncolatent.models.vae.training.fit",
            {"anndata", "pandas", "pydantic", "sklearn"},
        ),
        ("from oncolatent import load, read", {"torch", "mlflow", "sklearn"}),
        ("import oncolatent.serving.service", {"torch", "mlflow", "sklearn"}),
    ],
)
def test_import_does_not_load_heavy_libraries(statement, forbidden_modules):
    assert not list_imported_modules(statement) & forbidden_modules


def test_telemetry_is_off_even_if_bentoml_cached_its_setting():
    script = (
        "import os; os.environ.pop('BENTOML_DO_NOT_TRACK', None)\n"
        "from bentoml._internal.utils.analytics.usage_stats import do_not_track\n"
        "assert not do_not_track()\n"
        "import oncolatent.serving.service\n"
        "assert do_not_track()"
    )
    assert "bentoml" in list_imported_modules(script)

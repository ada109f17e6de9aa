import pandas as pd
import pytest

from oncolatent.sources import http_client

from .mirror import Mirror, build_star_file


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(http_client, "RETRY_DELAYS_SECONDS", (0, 0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Mirror() as server:
        yield server


@pytest.fixture(scope="session")
def star_genes(named_bulk):
    """The gene table of a STAR file. The last ten genes are non-coding, and the one before them is a `_PAR_Y` copy."""
    table = pd.DataFrame({"id": named_bulk.var["ensembl"].to_numpy() + ".7", "symbol": named_bulk.var_names})
    table["type"] = ["protein_coding"] * (len(table) - 10) + ["lncRNA"] * 10
    table.loc[len(table) - 11, "id"] += "_PAR_Y"
    return table.assign(length=range(500, 500 + 10 * len(table), 10))


@pytest.fixture
def publish_samples(mirror, star_genes):
    """A function that publishes samples on the mirror as STAR files, and returns the file ID of each sample."""

    def publish_star_files(data):
        return {
            name: mirror.publish_file(f"{name}-11R-A100-07", cohort, build_star_file(star_genes, counts))
            for name, cohort, counts in zip(data.obs_names, data.obs["cohort"], data.X, strict=True)
        }

    return publish_star_files

"""The benchmark's input files, from a simulation that is independent of the one in the tests.

Imports are local to the functions, because a child process inherits the peak memory of its parent.
"""

from dataclasses import dataclass
from pathlib import Path

SAMPLE_COUNT, GENE_COUNT, COHORT_COUNT, CELL_COUNT = 10_433, 20_501, 33, 5_000
SOURCE_COHORT, TARGET_COHORT = "C17", "C18"
"""Two cohorts of medium size."""


def _create_path_property(name):
    return property(lambda inputs: inputs.directory / name)


@dataclass(frozen=True)
class Inputs:
    directory: Path

    bulk = _create_path_property("bulk.h5ad")
    one_sample = _create_path_property("one.h5ad")
    table = _create_path_property("bulk.tsv")
    cells = _create_path_property("cells.h5ad")
    ufdn = _create_path_property("ufdn")
    vae = _create_path_property("vae")
    output_directory = _create_path_property("out")


def write_inputs(inputs, size, seed):
    from benchmarks.quality.vae_datasets import simulate_atlas
    from oncolatent.data.io.write import write_result

    bulk = simulate_bulk(round(size * SAMPLE_COUNT), seed)
    write_result(bulk, inputs.bulk)
    write_result(bulk[bulk.obs["cohort"] == SOURCE_COHORT][:1].copy(), inputs.one_sample)
    write_result(simulate_atlas(round(size * CELL_COUNT), seed).data, inputs.cells)


def write_table(inputs):
    """Write the bulk matrix as a TSV with genes in rows, like TCGA's tables."""
    import numpy as np
    import orjson

    import oncolatent

    data = oncolatent.read(inputs.bulk)
    with inputs.table.open("wb") as file:
        file.write("\t".join(["gene", *data.obs_names]).encode() + b"\n")
        for start in range(0, GENE_COUNT, 256):
            gene_rows = np.ascontiguousarray(data.X[:, start : start + 256].T)
            for name, values in zip(data.var_names[start : start + 256], gene_rows, strict=True):
                fields = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b"\t")
                file.write(name.encode() + b"\t" + fields + b"\n")


def simulate_bulk(sample_count, seed):
    """Simulate normalized counts with some zeros. Cohort sizes vary tenfold, and 10% of samples are normal."""
    import numpy as np
    import pandas as pd
    from anndata import AnnData

    rng = np.random.default_rng(seed)

    def draw_normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    def draw_programs(count, density):
        return draw_normal(count, GENE_COUNT) * (rng.random((count, GENE_COUNT)) < density)

    cohort_weights = np.geomspace(1, 10, COHORT_COUNT)
    cohorts, is_normal = (
        rng.choice(COHORT_COUNT, sample_count, p=cohort_weights / cohort_weights.sum()),
        rng.random(sample_count) < 0.1,
    )
    means, normal_tissue_offset = (
        7 + 2.5 * draw_normal(GENE_COUNT) + 1.5 * draw_programs(COHORT_COUNT, 0.3),
        draw_programs(1, 0.2),
    )
    shared_programs = draw_programs(150, 0.2) / np.arange(1, 151, dtype=np.float32)[:, None] ** 0.6
    values = np.empty((sample_count, GENE_COUNT), dtype=np.float32)
    for cohort, mean in enumerate(means):
        cohort_programs, members = 0.6 * draw_programs(8, 0.1), np.flatnonzero(cohorts == cohort)
        for rows in np.array_split(members, len(members) // 500 + 1):
            log_values = (
                mean + draw_normal(len(rows), 150) @ shared_programs + draw_normal(len(rows), 8) @ cohort_programs
            )
            log_values += (
                0.4 * draw_normal(*log_values.shape)
                + 0.5 * draw_normal(len(rows), 1)
                + is_normal[rows, None] * normal_tissue_offset
            )
            values[rows] = np.maximum(np.exp2(log_values) - 2, 0).round(2)
    labels = {"cohort": [f"C{cohort + 1:02}" for cohort in cohorts], "status": np.where(is_normal, "normal", "tumor")}
    obs = pd.DataFrame(labels, [f"sample{index}" for index in range(sample_count)])
    var = pd.DataFrame(index=[f"SIMGENE{index:05}" for index in range(GENE_COUNT)])
    return AnnData(values, obs, var, {"units": "counts", "simulated": True})

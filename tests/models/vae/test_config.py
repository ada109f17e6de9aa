from pathlib import Path

import pytest

import oncolatent
from oncolatent import InputError

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "format1"


@pytest.mark.parametrize(
    ("name", "likelihood", "batch_column"), [("vae", "gaussian", "cohort"), ("paper_vae", "binary", None)]
)
def test_config_of_earlier_release_is_parsed(name, likelihood, batch_column):
    config = oncolatent.load(FORMAT1_DIRECTORY / name).config
    assert (config.likelihood, config.batch_column, config.hidden_sizes) == (likelihood, batch_column, (8, 6))
    assert (config.output_activation, config.imputer_iterations) == (None, 2)


def test_saved_config_describes_selected_genes(cells):
    model = oncolatent.train_vae(cells, genes=[*cells.var_names[:30], "UNKNOWN"], steps=1)
    assert (model.config.gene_count, model.config.gene_selection) == (30, "list")
    assert (model.metadata.configuration["genes"], model.metadata.configuration["selection"]) == (30, "list")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": "plate"}, "no 'plate' label"),
        ({"latent_dim": 0}, "latent size"),
        ({"preset": "best"}, "Unknown preset"),
        ({"genes": ["NONE", "OTHER"]}, "Fewer than two of the listed genes"),
        ({"genes": 0}, "number of genes"),
        ({"selection": "best"}, "Unknown gene selection"),
        ({"layers": 5}, "preset 'paper'"),
        ({"noise_sd": float("nan")}, "noise SD"),
        ({"seed": -1}, "seed"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_invalid_options_are_rejected(cells, options, message):
    with pytest.raises(InputError, match=message):
        oncolatent.train_vae(cells, **options)

"""The baseline of latency.py: a service written as BentoML's guide recommends, around the same model."""

import os

import bentoml
import numpy as np
import pandas as pd
from anndata import AnnData

import oncolatent


def build_anndata(genes, values, units):
    return AnnData(values.astype(np.float32), var=pd.DataFrame(index=genes), uns={"units": units})


@bentoml.service(traffic={"timeout": 600})
class StockService:
    def __init__(self):
        self.model = oncolatent.load(os.environ["MODEL_DIRECTORY"])

    @bentoml.api
    def embed(self, genes: list[str], values: np.ndarray, units: str) -> np.ndarray:
        return self.model.embed(build_anndata(genes, values, units)).to_numpy()

    @bentoml.api
    def interpolate(self, genes: list[str], values: np.ndarray, units: str, to: str, source: str) -> np.ndarray:
        return self.model.interpolate(build_anndata(genes, values, units), to, source).X

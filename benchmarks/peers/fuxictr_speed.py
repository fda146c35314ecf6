"""The speed benchmark's models from FuxiCTR's layers, under its trainer, which has L2 and clipping."""

import math
import tempfile

import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch import layers
from fuxictr.pytorch.models import BaseModel
from torch import Tensor, nn

from benchmarks.speed import cases
from benchmarks.speed.cases import Batches, Case, Columns, Trainer


class Interacting(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.attention = layers.ScaledDotProductAttention()

    def forward(self, x: Tensor) -> Tensor:
        heads = (project(x).unflatten(2, (cases.HEADS, -1)).transpose(1, 2) for project in self.projections)
        return (self.attention(*heads)[0].transpose(1, 2).flatten(2) + x).relu()


class Model(BaseModel):
    def __init__(self, features: FeatureMap, case: Case) -> None:
        gpu = 0 if case.device == "cuda" else -1
        folder = tempfile.gettempdir()  # nothing is saved
        super().__init__(
            features, gpu=gpu, embedding_regularizer=cases.L2, model_root=folder, verbose=0, metrics=["AUC"]
        )
        self.name, fields, dim = case.model, features.num_fields, case.dim
        self.embedding = layers.FeatureEmbedding(
            features, (fields - 1) * cases.FFM_DIM if self.name == "ffm" else dim
        )
        if self.name in ("xdeepfm", "fibinet", "ffm"):
            self.linear = layers.LogisticRegression(features)
        if self.name not in ("fm", "ffm", "autoint"):
            inputs = fields * dim * (fields - 1 if self.name == "fibinet" else 1)
            outputs = None if self.name == "dcn_v2" else 1
            self.mlp = layers.MLP_Block(
                inputs, cases.MLP, output_dim=outputs, dropout_rates=cases.DROPOUT, batch_norm=True
            )
        match self.name:
            case "dcn_v2":
                self.cross = layers.CrossNetV2(fields * dim, cases.CROSS_DEPTH)
                self.read_out = nn.Linear(fields * dim + cases.MLP[-1], 1)
            case "fm" | "deepfm":
                self.fm = layers.FactorizationMachine(features)
            case "xdeepfm":
                self.cin = layers.CompressedInteractionNet(fields, cases.CIN)
            case "fibinet":
                self.senet = layers.SqueezeExcitation(fields)
                self.pairs = nn.ModuleList(
                    layers.BilinearInteractionV2(fields, dim, "field_each") for _ in "ab"
                )
            case "ffm":  # its wheel has no layer for this, so here is a quick one in plain torch
                left, right = torch.triu_indices(fields, fields, 1)
                places = left * (fields - 1) + right - 1, right * (fields - 1) + left
                self.register_buffer("places", torch.stack(places))
            case "autoint":
                self.attention = nn.Sequential(*(Interacting(dim) for _ in range(cases.ATTENTION_DEPTH)))
                self.read_out = nn.Linear(fields * dim, 1)
            case "din":
                self.attention = layers.DIN_Attention(dim, [cases.DIN_WIDTH], "Dice")
        self.compile("adam", "binary_crossentropy", cases.LEARNING_RATE)
        self.reset_parameters()
        self.model_to_device()
        self._max_gradient_norm, self._eval_steps, self._total_steps = cases.CLIP_NORM, math.inf, 0
        self._stop_training = False

    def forward(self, batch: Columns) -> Columns:
        return {"y_pred": self.logit(self.get_inputs(batch)).sigmoid()}

    def logit(self, ids: Columns) -> Tensor:
        if self.name == "din":
            vectors = self.embedding.embedding_layer(ids)
            vectors["history"] = self.attention(
                vectors[cases.HISTORY_OF], vectors["history"], ids["history"] != 0
            )
            return self.mlp(torch.cat(list(vectors.values()), 1))
        x = self.embedding(ids)  # [B,F,d]
        flat = x.flatten(1)
        match self.name:
            case "dcn_v2":
                return self.read_out(torch.cat([self.cross(flat), self.mlp(flat)], 1))
            case "fm":
                return self.fm(ids, x)
            case "deepfm":
                return self.fm(ids, x) + self.mlp(flat)
            case "xdeepfm":
                return self.linear(ids) + self.cin(x) + self.mlp(flat)
            case "fibinet":
                pairs = torch.cat([self.pairs[0](x), self.pairs[1](self.senet(x))], 1)
                return self.linear(ids) + self.mlp(pairs.flatten(1))
            case "ffm":
                left, right = (
                    flat.unflatten(1, (-1, cases.FFM_DIM)).index_select(1, one) for one in self.places
                )
                return self.linear(ids) + (left * right).sum((1, 2)).unsqueeze(1)
        return self.read_out(self.attention(x).flatten(1))


def trainer(case: Case) -> Trainer:
    features = FeatureMap("simulated", tempfile.gettempdir())
    for name, size in case.sizes.items():
        features.features[name] = {"type": "categorical", "source": "", "vocab_size": size}
    if case.model == "din":
        features.features["history"] = {"type": "sequence", "source": "", "share_embedding": cases.HISTORY_OF}
    features.labels, features.num_fields = ["label"], len(features.features)
    model, batches = Model(features, case), Batches(case)
    return Trainer(model, lambda: model.train_epoch(batches))

"""The speed benchmark's models in torch-rechub, under its trainer, which cannot clip gradients.

Its ready-made models have no first-order table, so those that need one are assembled from its layers.
"""

import torch
from torch import Tensor, nn
from torch_rechub.basic import layers
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models import ranking
from torch_rechub.trainers import CTRTrainer

from benchmarks.speed import cases
from benchmarks.speed.cases import Batches, Case, Columns, Trainer

_MLP = {"dims": cases.MLP, "dropout": cases.DROPOUT}


def _fields(case: Case, dim: int) -> list[SparseFeature]:
    return [SparseFeature(name, size, dim) for name, size in case.sizes.items()]


class Assembled(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.name, fields, dim = case.model, len(case.sizes), case.dim
        self.linear = layers.EmbeddingLayer(_fields(case, 1))
        self.embedding = layers.EmbeddingLayer(
            _fields(case, fields * cases.FFM_DIM if self.name == "ffm" else dim)
        )
        self.bias = nn.Parameter(torch.zeros(1))
        if self.name not in ("fm", "ffm"):
            self.mlp = layers.MLP(fields * dim * (fields - 1 if self.name == "fibinet" else 1), **_MLP)
        match self.name:
            case "fibinet":
                self.senet = layers.SENETLayer(fields)
                self.pairs = layers.BiLinearInteractionLayer(dim, fields, "field_each")
            case "xdeepfm":
                self.explicit = layers.CIN(fields, cases.CIN, split_half=False)
            case _:
                self.explicit = layers.FFM(fields) if self.name == "ffm" else layers.FM()

    def forward(self, ids: Columns) -> Tensor:
        x = self.embedding(ids, self.embedding.features)  # [B,F,d]
        if self.name == "fibinet":
            logit = self.mlp(torch.cat([self.pairs(x), self.pairs(self.senet(x))], 1).flatten(1))
        elif self.name == "ffm":
            logit = self.explicit(x.unflatten(2, (-1, cases.FFM_DIM))).sum(1)
        else:
            logit = self.explicit(x) if self.name == "fm" else self.explicit(x) + self.mlp(x.flatten(1))
        return (logit[:, 0] + self.linear(ids, self.linear.features).sum((1, 2)) + self.bias).sigmoid()


def _model(case: Case) -> nn.Module:
    fields = _fields(case, case.dim)
    match case.model:
        case "dcn_v2":
            return ranking.DCNv2(fields, cases.CROSS_DEPTH, _MLP, use_low_rank_mixture=False)
        case "autoint":
            return ranking.AutoInt(fields, [], cases.ATTENTION_DEPTH, cases.HEADS)
        case "din":
            (target,) = (field for field in fields if field.name == cases.HISTORY_OF)
            fields.remove(target)
            history = SequenceFeature(
                "history", target.vocab_size, case.dim, "concat", shared_with=target.name
            )
            model = ranking.DIN(fields, [history], [target], _MLP, {"dims": [cases.DIN_WIDTH]})
            model.mlp = layers.MLP(model.all_dims, **_MLP)  # ReLU like the others, instead of the slower Dice
            return model
    return Assembled(case)


def trainer(case: Case) -> Trainer:
    model, batches = _model(case), Batches(case)
    run = CTRTrainer(model, lambda _: cases.fused_adam(model), {}, device=case.device)
    return Trainer(model, lambda: run.train_one_epoch((batch, batch["label"]) for batch in batches))

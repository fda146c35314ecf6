"""The speed benchmark's models in DeepCTR-Torch, under its `fit`, which cannot clip gradients."""

import sys
from types import ModuleType

from benchmarks.speed import cases
from benchmarks.speed.cases import Case, Trainer

sys.modules["requests"] = ModuleType("requests")  # or importing it would go online to look for a new version

from deepctr_torch import models  # noqa: E402
from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat  # noqa: E402


def _model(case: Case) -> models.basemodel.BaseModel:
    fields = [SparseFeat(name, size, case.dim) for name, size in case.sizes.items()]
    common = {"device": case.device, "l2_reg_embedding": 0, "dnn_hidden_units": cases.MLP}
    deep = common | {"dnn_dropout": cases.DROPOUT, "dnn_use_bn": True}
    match case.model:
        case "dcn_v2":
            return models.DCN(
                [], fields, cases.CROSS_DEPTH, "matrix", l2_reg_linear=0, l2_reg_cross=0, **deep
            )
        case "deepfm":
            return models.DeepFM(fields, fields, l2_reg_linear=0, **deep)
        case "fm":
            return models.DeepFM(fields, fields, l2_reg_linear=0, **common | {"dnn_hidden_units": ()})
        case "xdeepfm":
            cin = {"cin_layer_size": cases.CIN, "cin_split_half": False, "cin_activation": "linear"}
            return models.xDeepFM(fields, fields, l2_reg_linear=0, **cin, **deep)
        case "fibinet":  # it has no batch norm, and one set of matrices for both branches
            return models.FiBiNET(
                fields, fields, "each", l2_reg_linear=0, dnn_dropout=cases.DROPOUT, **common
            )
        case "autoint":
            return models.AutoInt(
                [], fields, cases.ATTENTION_DEPTH, cases.HEADS, **common | {"dnn_hidden_units": ()}
            )
    target = cases.HISTORY_OF
    events = SparseFeat(f"hist_{target}", case.sizes[target], case.dim, embedding_name=target)
    history = VarLenSparseFeat(events, cases.HISTORY, length_name="length")
    return models.DIN([*fields, history], [target], att_hidden_size=[cases.DIN_WIDTH], **deep)


def trainer(case: Case) -> Trainer:
    model, columns = _model(case), case.columns()
    if "history" in columns:
        columns |= {
            f"hist_{cases.HISTORY_OF}": columns["history"],
            "length": (columns["history"] != 0).sum(1),
        }
    model.compile(cases.fused_adam(model), "binary_crossentropy")
    return Trainer(model, lambda: model.fit(columns, columns["label"], cases.BATCH, verbose=0))

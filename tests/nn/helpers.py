"""Small schemas, random rows and random float64 weights for testing networks."""

import numpy as np
import torch
from pydantic import TypeAdapter

from autoctr.config.blocks.base import AnyBlock
from autoctr.config.config import load_config
from autoctr.config.embedding import FeaturesConfig
from autoctr.config.presets import preset_names
from autoctr.data.schema import (
    PADDING,
    CategoricalField,
    NumericField,
    Rows,
    Schema,
    SequenceField,
    Vocabulary,
)
from autoctr.features.layout import Layout
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Context, build_block


def one_label_networks():
    models = {name: load_config(name).model for name in preset_names()}
    return [name for name, model in models.items() if model.kind == "network" and not model.outcomes]


def make_schema(sizes=(5, 7, 4), numeric=0, multi=0, history=0):
    """Fields c0.., n0.., and `tags` and `seen` (a history of c0) if their lengths are not zero."""
    vocabularies = {f"c{index}": Vocabulary(size=size) for index, size in enumerate(sizes)}
    categorical = [CategoricalField(name=name, vocabulary=name) for name in vocabularies]
    sequences = []
    if multi:
        vocabularies["tags"] = Vocabulary(size=6)
        sequences.append(SequenceField(name="tags", kind="multi", vocabulary="tags", length=multi))
    if history:
        sequences.append(
            SequenceField(name="seen", kind="history", vocabulary="c0", length=history, target="c0")
        )
    quantiles = tuple(np.linspace(-2, 2, 257))
    numbers = [NumericField(name=f"n{index}", quantiles=quantiles) for index in range(numeric)]
    return Schema(vocabularies=vocabularies, categorical=categorical, numeric=numbers, sequences=sequences)


def random_rows(schema, count, seed=0):
    random = np.random.default_rng(seed)
    sizes = [schema.vocabularies[field.vocabulary].size for field in schema.categorical]
    sequences = [np.empty((count, 0), int)]
    for field in schema.sequences:
        steps = random.integers(schema.vocabularies[field.vocabulary].size, size=(count, field.length))
        lengths = np.arange(count) % (field.length + 1)  # empty and full ones included
        sequences.append(np.where(np.arange(field.length) < lengths[:, None], steps, PADDING))
    return Rows(
        ids=(random.random((count, len(sizes))) * sizes).astype(np.int32),
        values=random.uniform(-2, 2, (count, len(schema.numeric))),
        sequences=np.hstack(sequences).astype(np.int32),
        labels=(random.permutation(count) % 2).astype(np.uint8),
    )


def tensors(layout, rows, dtype=torch.float64):
    ids, scales = layout.lookup(rows)
    return torch.from_numpy(ids), torch.from_numpy(scales).to(dtype)


def randomised(module, seed=0):
    """The module in float64 and evaluation mode, with every weight and running statistic random."""
    torch.manual_seed(seed)
    module = module.double().eval()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_(std=0.5)
        for name, buffer in module.named_buffers():
            if name.endswith("running_mean"):
                buffer.normal_(std=0.5)
            elif name.endswith("running_var"):
                buffer.uniform_(0.5, 2)
    return module


def random_block(config, shape=(3, 4), rows=5, schema=None):
    """A block with random weights, a random input [rows, *shape], and a batch with it as embeddings."""
    schema = schema or make_schema(range(4, 4 + shape[0]))
    layout = Layout(schema, FeaturesConfig())
    block = build_block(TypeAdapter(AnyBlock).validate_python(config), shape, Context(layout, shape))
    block = randomised(block)
    batch = Batch(*tensors(layout, random_rows(schema, rows)))
    batch.embeddings = torch.randn(rows, *shape, dtype=torch.float64)
    return block, batch.embeddings, batch


def array(tensor):
    return tensor.detach().numpy()


def lin(layer, v):
    return array(layer.weight) @ v + (0 if layer.bias is None else array(layer.bias))


def bn(layer, v):
    """Batch normalisation of one row in evaluation."""
    scaled = (v - array(layer.running_mean)) / np.sqrt(array(layer.running_var) + layer.eps)
    return scaled * array(layer.weight) + array(layer.bias)


def ln(layer, v):
    return (v - v.mean()) / np.sqrt(v.var() + layer.eps) * array(layer.weight) + array(layer.bias)


def relu(v):
    return np.maximum(v, 0)


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def softmax(v):
    return np.exp(v) / np.exp(v).sum()


def assert_matches(block, x, batch, reference):
    """`reference` computes one row, from its input as an array."""
    output = array(block(x, batch))
    assert output.shape == (len(x), *block.output_shape)
    np.testing.assert_allclose(output, [reference(row) for row in array(x)], rtol=1e-9, atol=1e-10)

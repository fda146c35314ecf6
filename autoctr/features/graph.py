"""Writing an ONNX graph node by node."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, RemoveUnusedNodesPass

from autoctr.data.schema import Schema
from autoctr.data.selection import FieldSelection

OPSET = 18
BATCH = "batch"
FLOAT32, FLOAT64, INT64 = ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT64
_IR_VERSION = 8  # the one that came with OPSET, so that older runtimes accept the file
MAX_INLINE_BYTES = 1_500_000_000  # one protobuf message holds 2 GB

Value = ir.Value


class Graph:
    """A graph whose inputs are the arrays of `Rows`. An array without columns is left out."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="autoctr")
        self._names = (f"autoctr/{number}" for number in count())
        self.ids = self._input("ids", INT64, len(schema.categorical))
        self.values = self._input("values", FLOAT64, len(schema.numeric))
        self.sequences = self._input("sequences", INT64, sum(field.length for field in schema.sequences))
        self.vectors = self._input("vectors", FLOAT32, sum(field.size for field in schema.vectors))
        steps = sum(field.length for field in schema.sequences)
        self.entry_weights = self._input("entry_weights", FLOAT32, steps * schema.has_entry_weights)
        self.offsets: Value | None = None  # these three are no inputs, but come from a model's rules
        self.monotone: Value | None = None
        self.has_monotone_curves = False

    @cached_property
    def recency(self) -> Value:
        """An input only of the graphs that ask for it."""
        return self._input("recency", FLOAT32, sum(field.width for field in self._schema.recency))

    def narrow(self, selection: FieldSelection) -> None:
        """From now on `ids` and the others have only the selected fields, though the inputs keep all."""
        for name, places in selection.places.items():
            if len(places):
                setattr(self, name, self("Gather", getattr(self, name), places, axis=1))

    def _input(self, name: str, dtype: ir.DataType, width: int) -> Value:
        value = Value(name=name, type=ir.TensorType(dtype), shape=ir.Shape([BATCH, width]))
        if width:
            self._graph.inputs.append(value)
        return value

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """Add a node. Operands that are not values become constants: int64, float64, or an array's type."""
        output = Value(name=next(self._names))
        inputs = [one if isinstance(one, Value) else self._constant(one) for one in operands]
        self._graph.append(ir.node(operator, inputs, attributes, outputs=[output], name=output.name))
        return output

    def _constant(self, numbers: Any) -> Value:
        name = next(self._names)
        tensor = ir.tensor(np.asarray(numbers), name=name)
        value = ir.val(name, const_value=tensor)
        self._graph.register_initializer(value)
        return value

    def cast(self, value: Value, dtype: ir.DataType) -> Value:
        return self("Cast", value, to=int(dtype))

    def clip(self, value: Value, lowest: Any, highest: Any) -> Value:
        return self("Min", self("Max", value, lowest), highest)

    def columns(self, value: Value, start: int, stop: int) -> Value:
        return self("Slice", value, [start], [stop], [1])

    def join(self, parts: Sequence[Value], dtype: ir.DataType = FLOAT32) -> Value:
        """Several [B,n] side by side."""
        return self("Concat", *(self.cast(part, dtype) for part in parts), axis=1)

    def filled(self, row: Any, like: Value) -> Value:
        """[B,n]: the same `row` for each row of `like`."""
        return self("Expand", row, self("Concat", self("Shape", like, end=1), [len(row)], axis=0))

    def fold_unknown(self, ids: Value, limits: Any) -> Value:
        """Ids from their column's limit up become 0, the unknown id."""
        return self("Mul", ids, self.cast(self("Less", ids, np.asarray(limits, np.int64)), INT64))

    def first_alike(self, *, with_values: bool) -> Value:
        """[B]: for each row, the first with the same inputs. Only the numbers left in `values` count."""
        parts = [one for one in self._graph.inputs if one.name != "values"] + [self.values] * with_values
        cells = self.join(parts, FLOAT64)
        cells = self("Where", self("IsNaN", cells), np.finfo(np.float64).min, cells)  # NaN has no order
        outputs = [Value(name=next(self._names)) for _ in range(3)]
        self._graph.append(ir.node("Unique", [cells], {"axis": 0}, outputs=outputs, name=outputs[0].name))
        _, firsts, numbers = outputs
        return self("Gather", firsts, numbers)

    def inline(self, other: ir.Graph, inputs: Sequence[Value]) -> Value:
        """Move a graph with one output into this one, and feed it `inputs`."""
        output, nodes = other.outputs.pop(), list(other)
        ir.convenience.replace_all_uses_with(list(other.inputs), inputs)
        for name in list(other.initializers):
            self._graph.register_initializer(other.initializers.pop(name))
        other.remove(nodes)
        self._graph.extend(nodes)
        return output

    def add_output(self, name: str, value: Value, *widths: int) -> None:
        value.name, value.type, value.shape = name, ir.TensorType(FLOAT32), ir.Shape([BATCH, *widths])
        self._graph.outputs.append(value)

    def save(self, path: Path) -> None:
        model = ir.Model(self._graph, ir_version=_IR_VERSION, producer_name="autoctr")
        RemoveUnusedNodesPass()(model)
        ClearMetadataAndDocStringPass()(model)  # torch notes the source path of every node
        size = sum(one.const_value.nbytes for one in self._graph.initializers.values() if one.const_value)
        ir.save(model, path, external_data=f"{path.name}.data" if size > MAX_INLINE_BYTES else None)

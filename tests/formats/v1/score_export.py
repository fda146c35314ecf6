"""Score raw rows with the folder that `autoctr onnx` wrote, as docs/serving.md specifies.

    python score_without_torch.py model-onnx rows.csv > scores.csv

This needs NumPy and onnxruntime, and XGBoost if there are trees. It imports neither torch nor autoctr.
A cell in a spelling that it does not know raises ValueError.
"""

import csv
import hashlib
import json
import math
import re
import sys
from bisect import bisect_left
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime

SPELLINGS = {"NaN": "", "nan": "", "NULL": "", "\\N": "", "-0": "0"}
SPELLINGS |= {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
MISSING = {"", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "?", "#n/a"}


def key(cell):
    """The text under which a cell is looked up."""
    text = "" if cell is None else str(cell).strip().replace("\u00a0", " ")
    text = re.sub(r"^(-?(?:0|[1-9][0-9]*))\.0+$", r"\1", text)
    if re.fullmatch(r"-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}", text, re.ASCII):
        text = np.format_float_positional(float(text), trim="-")
    return SPELLINGS.get(text, text)


def number(cell, decimal):
    if key(cell).lower() in MISSING:
        return math.nan
    if decimal == "," and isinstance(cell, str):
        if "." in cell:
            raise ValueError(f"'{cell}' has a point, and this model's log has decimal commas")
        cell = cell.replace(",", ".")
    return float(cell)


def seconds(cell, written):
    """Since 1970 in UTC, or NaN."""
    text, digits = key(cell), written["digits"]
    if text.lower() in MISSING:
        return math.nan
    if digits == "counter":
        return float(text)
    if re.match(r"\d{4}-\d\d-\d\d", text) and not written["pattern"]:
        moment = datetime.fromisoformat(text)
    elif written["pattern"] or "%" in (digits or ""):
        moment = datetime.strptime(text, written["pattern"] or digits.replace("%g", "%f"))
    elif digits == "spreadsheet" and 36_526 <= float(text) < 54_789:
        return round((float(text) - 25_569) * 86_400)
    else:
        for per_second in (1, 1e3, 1e6, 1e9):
            if digits == "unix" and 1e8 <= float(text) / per_second < 4.1e9:
                return float(text) / per_second
        raise ValueError(f"write the time '{cell}' as in 2024-05-31T18:30:00")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def time_part(time, part):
    if math.isnan(time):
        return ""
    hours = math.floor(time / 3600)
    weekday = (hours // 24 + 3) % 7
    return str({"hour": hours % 24, "weekday": weekday, "weekend": int(weekday >= 5)}[part])


def entries(cell, separator):
    if not isinstance(cell, list | tuple | np.ndarray):
        text = "" if cell is None else str(cell).strip()
        if text.startswith("[") and text.endswith("]"):
            cell = json.loads(text)
        elif separator is None and re.search(r"[|^;]", text):
            raise ValueError(f"write '{text}' as a JSON array: this column has no separator")
        else:
            cell = text.split(separator) if separator else [text]
    return [entry for entry in map(key, cell) if entry]


class Scorer:
    def __init__(self, folder):
        def read(name):
            return json.loads(Path(folder, name).read_bytes())

        self.spec = spec = read("serving.json")
        if spec["version"] != 1:
            raise ValueError(f"{folder} has format {spec['version']}, and this program reads format 1")
        self.tables = {
            name: {value: place + 1 for place, value in enumerate(read(vocabulary["file"]))}
            for name, vocabulary in spec["vocabularies"].items()
            if "file" in vocabulary
        }
        self.events = {
            field["events"]: read(field["events"]) for field in spec["sequences"] if "events" in field
        }
        self.members = []
        for member in spec["members"]:
            graph, trees = onnxruntime.InferenceSession(Path(folder, member["graph"])), None
            if "trees" in member:
                import xgboost

                trees = xgboost.Booster(model_file=Path(folder, member["trees"]))
            self.members.append((member["weight"], graph, trees))

    def id_of(self, vocabulary, text):
        if vocabulary in self.tables:
            return self.tables[vocabulary].get(text, 0)
        digest = int.from_bytes(hashlib.md5(text.encode()).digest()[:8], "little")
        return 1 + digest % self.spec["vocabularies"][vocabulary]["buckets"]

    def time(self, row, column):
        return seconds(row[column], self.spec["times"][column])

    def category(self, row, field):
        keys = [
            time_part(self.time(row, one["column"]), one["part"]) if one["part"] else key(row[one["column"]])
            for one in field["parts"]
        ]
        return self.id_of(field["vocabulary"], "\x1f".join(keys))

    def sequence(self, row, field):
        length = field["length"]
        if "events" in field:
            own, now = (
                self.events[field["events"]].get(key(row[field["user"]])),
                self.time(row, field["time"]),
            )
            earlier = 0 if own is None or math.isnan(now) else bisect_left(own["times"], now)
            ids = own["ids"][max(0, earlier - length) : earlier] if earlier else []
        else:
            listed = entries(row[field["column"]], field["separator"])
            kept = listed[:length] if field["keep"] == "first" else listed[-length:]
            ids = [self.id_of(field["vocabulary"], entry) for entry in kept]
        return ids + [-1] * (length - len(ids))

    def encode(self, rows):
        spec = self.spec
        ids = [[self.category(row, field) for field in spec["ids"]] for row in rows]
        values = [[number(row[field["column"]], spec["decimal"]) for field in spec["values"]] for row in rows]
        sequences = [[n for field in spec["sequences"] for n in self.sequence(row, field)] for row in rows]
        return {"ids": np.int64(ids), "values": np.float64(values), "sequences": np.int64(sequences)}

    def predict(self, rows):
        """A click probability for each row, which maps column names to cells."""
        inputs, logits = self.encode(rows), np.zeros(len(rows))
        for weight, graph, trees in self.members:
            feed = {one.name: inputs[one.name] for one in graph.get_inputs()}
            if trees is None:
                logits += weight * graph.run(["logit"], feed)[0]
            else:
                logits += weight * trees.inplace_predict(
                    graph.run(["features"], feed)[0], predict_type="margin"
                )
        return 1 / (1 + np.exp(-logits))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    scorer = Scorer(sys.argv[1])
    print("probability")
    with Path(sys.argv[2]).open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        while batch := list(islice(rows, 1000)):
            print(*scorer.predict(batch), sep="\n")

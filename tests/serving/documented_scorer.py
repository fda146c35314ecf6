"""A scorer that follows "The export's format" in docs/serving.md. It uses nothing of autoctr."""

import hashlib
import json
import math
import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import xgboost

WORDS = dict.fromkeys(["NaN", "nan", "NULL", "\\N"], "") | {"-0": "0"}
WORDS |= {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
FLAGS = dict.fromkeys(["true", "t", "yes", "y", "on"], "1") | dict.fromkeys(
    ["false", "f", "no", "n", "off"], "0"
)
MISSING = {"", "na", "n/a", "null", "none", "?", "-"}
ORDERS = {"day_first": "%d/%m/%Y %H:%M:%S", "month_first": "%m/%d/%Y %H:%M:%S"}
TYPES = {"ids": np.int64, "values": np.float64, "sequences": np.int64}


def plain_key(cell):
    text = "" if cell is None else str(cell).strip().replace("\u00a0", " ")
    text = re.sub(r"^(-?(?:0|[1-9][0-9]*))\.0+$", r"\1", text)
    if re.fullmatch(r"-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}", text, re.ASCII):
        text = np.format_float_positional(float(text), trim="-")
    return WORDS.get(text, text)


def number(text, decimal):
    is_ambiguous = re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text)
    mark = (decimal or ".") if is_ambiguous else max(".,", key=text.rfind)
    with suppress(ValueError):
        return float("".join("." if c == mark else "" if c in ".," else c for c in text))
    return math.nan


def moment(text, written):
    if pattern := written["pattern"] or ORDERS.get(written["order"]):
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    if not (digits := written["digits"]) or "-" in text:
        return datetime.fromisoformat(text)
    if "%" in digits:
        return datetime.strptime(text, digits.replace("%g", "%f"))
    if digits == "spreadsheet":
        return datetime.fromtimestamp(round((float(text) - 25_569) * 86_400), UTC)
    units = (float(text) / unit for unit in (1, 1e3, 1e6, 1e9))
    return datetime.fromtimestamp(next(one for one in units if 1e8 <= one < 4.1e9), UTC)


def items(cell, separator):
    if not isinstance(cell, str):
        return cell or []
    if cell.startswith("["):
        return json.loads(cell)
    return cell.split("\x1f")[1:] if cell.startswith("\x1f") else cell.split(separator or "\x1f")


class DocumentedScorer:
    def __init__(self, folder):
        self.spec = spec = json.loads((folder / "serving.json").read_bytes())
        self.files = {
            name: json.loads((folder / name).read_bytes()) for name in spec["files"] if name.endswith(".json")
        }
        self.decimals = {entry["column"]: entry["decimal"] for entry in spec["values"]}
        self.recent = pq.read_table(folder / spec["recency"]["file"]).to_pylist() if "recency" in spec else []
        self.members = [
            (
                member,
                onnxruntime.InferenceSession(folder / member["graph"]),
                "trees" in member and xgboost.Booster(model_file=folder / member["trees"]),
            )
            for member in spec["members"]
        ]

    def key(self, row, column):
        text, rule = plain_key(row[column]), self.spec["rewrites"].get(column)
        if rule == "flag":
            return FLAGS.get(text.lower(), text)
        if not rule:
            return text
        text = text.removesuffix(rule.partition(" ")[2]).rstrip()
        value = number(text, self.decimals.get(column))
        return "" if text.lower() in MISSING else str(int(value)) if value.is_integer() else text

    def seconds(self, row, column, is_local=False):
        text, written = plain_key(row[column]), self.spec["times"][column]
        if text.lower() in MISSING:
            return math.nan
        if written["digits"] == "counter":
            return float(text)
        time = moment(text, written)
        return time.replace(tzinfo=UTC if is_local or not time.tzinfo else time.tzinfo).timestamp()

    def joined(self, row):
        for join in (join for join in self.spec["joins"] if join["columns"]):
            table, wanted = self.files[join["file"]], tuple(plain_key(row[name]) for name in join["key"])
            keys = list(zip(*(table[name] for name in join["key"]), strict=True))
            row = row | {
                name: table[name][keys.index(wanted)] if wanted in keys else row.get(name)
                for name in join["columns"]
            }
        return row

    def id_of(self, vocabulary, key):
        entry = self.spec["vocabularies"][vocabulary]
        if "buckets" in entry:
            return 1 + int.from_bytes(hashlib.md5(key.encode()).digest()[:8], "little") % entry["buckets"]
        keys = self.files[entry["file"]]
        return keys.index(key) + 1 if key in keys else 0

    def part(self, row, column, part):
        if not part:
            return self.key(row, column)
        if math.isnan(seconds := self.seconds(row, column, part.startswith("local_"))):
            return ""
        time = datetime.fromtimestamp(seconds, UTC)
        parts = {"hour": time.hour, "weekday": time.weekday(), "weekend": int(time.weekday() >= 5)}
        return str(parts[part.removeprefix("local_")])

    def sequence(self, row, entry):
        """Pairs of an id and a weight."""
        length = entry["length"]
        if "events" in entry:
            own, now = (
                self.files[entry["events"]].get(self.key(row, entry["user"])),
                self.seconds(row, entry["time"]),
            )
            pairs = (
                [(id, 1) for time, id in zip(own["times"], own["ids"], strict=True) if time < now]
                if own
                else []
            )
            pairs = pairs[-length:]
        else:
            pairs = []
            for item in items(row[entry["column"]], entry["separator"]):
                found = entry["weighted"] and re.fullmatch(r"(.*):(-?[\d.]+)", item)
                key, weight = (plain_key(found[1]), float(found[2])) if found else (plain_key(item), 1)
                if key and weight != 0:
                    pairs.append((self.id_of(entry["vocabulary"], key), weight))
            pairs = pairs[:length] if entry["keep"] == "first" else pairs[-length:]
        return pairs + [(-1, 0)] * (length - len(pairs))

    def vector(self, row, entry):
        numbers = [number(plain_key(one), ".") for one in items(row[entry["column"]] or None, None)]
        if not numbers:
            return [math.nan] * entry["size"]
        return (numbers + [0.0] * entry["size"])[: entry["size"]]

    def recency(self, row):
        plan, features = self.spec["recency"]["plan"], []
        now, longest, unit = (
            self.seconds(row, plan["time"]) - plan["delay"],
            plan["windows"][0],
            plan["windows"][-1] / 10,
        )
        for place, column in enumerate(plan["columns"]):
            key = self.key(row, column)
            events = [one for one in self.recent if one[f"key_{place}"] == key and one["time"] < now]
            ages = [now - one["time"] for one in events]
            features += [min(max(ages, default=0), 2 * longest) / unit, min([*ages, longest]) / unit]
            for window in plan["windows"]:
                inside = [one for one in events if one["time"] >= now - window]
                shown, clicks = (sum(one[name] for one in inside) for name in ("impressions", "clicks"))
                features += [shown, clicks, (1 + clicks) / (1 + shown * plan["click_rate"]) - 1]
        return ((np.log1p(features) - plan["means"]) / plan["spreads"]).clip(-10, 10)

    def inputs(self, row):
        spec, row = self.spec, self.joined(row)
        steps = [pair for entry in spec["sequences"] for pair in self.sequence(row, entry)]
        inputs = {
            "ids": [
                self.id_of(entry["vocabulary"], "\x1f".join(self.part(row, **one) for one in entry["parts"]))
                for entry in spec["ids"]
            ],
            "values": [number(self.key(row, one["column"]), one["decimal"]) for one in spec["values"]],
            "sequences": [id for id, _ in steps],
            "entry_weights": [
                weight for _, weight in steps if any(one.get("weighted") for one in spec["sequences"])
            ],
            "vectors": [value for entry in spec["vectors"] for value in self.vector(row, entry)],
            "recency": self.recency(row) if "recency" in spec else [],
        }
        return {name: np.array(one, TYPES.get(name, np.float32)) for name, one in inputs.items() if len(one)}

    def probability(self, row, inputs):
        logits = np.zeros(len(self.spec.get("labels", [0])))
        for member, graph, trees in self.members:
            feed = {one.name: inputs[one.name][None] for one in graph.get_inputs()}
            outputs = dict(zip((one.name for one in graph.get_outputs()), graph.run(None, feed), strict=True))
            if trees:
                margin = trees.inplace_predict(outputs["features"], predict_type="margin")
                outputs["logit"] = margin + outputs.get("base_margin", 0)
            logits[member.get("label", ...)] += member["weight"] * outputs["logit"][0]
        if (position := self.spec.get("position")) and (cell := row.get(position["column"])):
            place = (
                position["numbers"].index(float(cell))
                if position["numbers"]
                else position["names"].index(cell)
            )
            logits += self.spec["position_changes"][place]
        return 1 / (1 + np.exp(-logits))

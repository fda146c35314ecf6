"""Vowpal Wabbit's format: `label importance base 'tag|namespace feature feature:value |namespace ...`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from autoctr.config.reading import Reading
from autoctr.data.readers.base import MOST_COLUMNS, FileHead, ReaderHints, column_names
from autoctr.data.readers.records import LIBFM_LIST, RecordFile, entries_text
from autoctr.errors import first_few

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# Stricter than the format, so that files with a bar as their separator do not match.
_LINE = re.compile(
    rf"\s*(({_NUMBER}[ \t]+){{1,3}}([^\s|]+ *)?|'[^\s|]* *)?"
    r"((\|[^|]*)*?\|[^\s|]+ +[^\s|]|\|[^|]*$)"
    rf"|{_NUMBER}(\|[^|]*)*?\|\w* +[^\s|]+(=[^\s|]|:[^\W\d]|:{_NUMBER}(\s|\||$))"  # a label touching the bar
)

_LABEL, _WEIGHT, _BASE, _TAG = "label", "importance", "initial_prediction", "tag"
_MOST_NUMERIC_FEATURES = 64  # in one namespace; more are a sparse vector
_KINDS = ("weighted", "multi", "categorical", "numeric")  # each can hold the cells of those after it


class _Feature(NamedTuple):
    namespace: str
    name: str
    category: str | None  # of a feature written `name=category` or `name:category`
    value: str | None  # None stands for 1
    is_amount: bool = False  # it has a number of its own, besides its namespace's weight, and that is not 1


class _Example(NamedTuple):
    label: str
    importance: str
    tag: str
    features: list[_Feature]


def _features(section: str) -> Iterator[_Feature]:
    tokens = section.split()
    namespace, _, scale = (tokens.pop(0) if section[:1].strip() else "").partition(":")
    for token in tokens:
        feature, _, written = token.partition(":")
        try:
            amount = float(written or 1)
        except ValueError:
            feature, written, amount = f"{feature}={written}", "", 1
        number = amount * float(scale or 1)
        value = "1" if number == 1 else repr(number)
        name, equals, category = feature.partition("=")
        given = value if written or number != 1 else None
        if name and equals:
            yield _Feature(namespace or LIBFM_LIST, name, category, given)
        else:
            yield _Feature(namespace or LIBFM_LIST, feature, None, given, amount != 1)


def _kind_and_text(column: str, features: Sequence[_Feature]) -> tuple[str, str]:
    first = features[0]
    is_own = column in (first.name, f"{first.namespace}.{first.name}")
    if len(features) == 1 and first.category is None and is_own:
        return "numeric", first.value or "1"
    entries = [(one.name if one.category is None else one.category, one.value or "1") for one in features]
    if any(value != "1" for _, value in entries):
        return "weighted", entries_text(entries)
    return "multi" if len(entries) > 1 else "categorical", entries_text(entries)


class VowpalFile(RecordFile[_Example]):
    """`name=text`, `name:text` and `name:number` are the column `name`. Other features form lists.

    A name that would be ambiguous becomes `namespace.name`. A feature that a row lacks is an empty cell.
    """

    @staticmethod
    def recognises(head: FileHead) -> bool:
        return (
            not head.prefers_delimited
            and head.mostly(_LINE.match)
            and bool(_LINE.match(head.lines[0].strip()))
        )

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        known = [name for name in hints.columns if name not in (_LABEL, _WEIGHT)]
        features = known or self._feature_columns()
        self._known = set(features)
        labelled = weighted = tagged = False
        kinds: dict[str, set[str]] = defaultdict(set)
        unread: dict[str, None] = {}
        for example in self._records():
            labelled |= bool(example.label)
            weighted |= float(example.importance) != 1
            tagged |= bool(example.tag)
            for name, own in self._by_column(example).items():
                if name in self._known:
                    kinds[name].add(_kind_and_text(name, own)[0])
                else:
                    unread[name] = None
        if unread:
            self._file_warnings = [f"Features that training lacked are left out: {first_few(list(unread))}."]
        self.kinds = {name: min(found, key=_KINDS.index) for name, found in kinds.items()}
        self.label = _LABEL if labelled else None
        self.weight = _WEIGHT if weighted or _WEIGHT in hints.columns else None
        tag = _TAG if tagged and hints.scoring and _TAG not in features else None  # for --keep
        self.columns = column_names([*filter(None, [self.label, self.weight, tag]), *features], self.name)
        self.typed = frozenset(self.columns)

    def _feature_columns(self) -> list[str]:
        own: dict[tuple[str, str], None] = {}
        numbers: dict[str, dict[str, None]] = defaultdict(dict)
        for example in self._records():
            for namespace, name, category, _, is_amount in example.features:
                if category is not None:
                    own[namespace, name] = None
                elif is_amount and len(numbers[namespace]) <= _MOST_NUMERIC_FEATURES:
                    numbers[namespace][name] = None
            if len(own) > MOST_COLUMNS:
                break
        for namespace, names in numbers.items():
            if len(names) <= _MOST_NUMERIC_FEATURES:
                own.update(dict.fromkeys((namespace, name) for name in names))
        found = (one for example in self._records() for one in example.features)
        lists = dict.fromkeys(one.namespace for one in found if one[:2] not in own)
        uses, sizes = Counter(name for _, name in own), Counter(namespace for namespace, _ in own)

        def column(namespace: str, name: str) -> str:
            is_namespace = name in lists or sizes[name] > (name == namespace)
            is_plain = uses[name] == 1 and not (
                is_namespace or namespace in lists or name in (_LABEL, _WEIGHT)
            )
            return name if is_plain else f"{namespace}.{name}"

        return [*(column(*one) for one in own), *lists]

    def _by_column(self, example: _Example) -> dict[str, list[_Feature]]:
        """Assign features to columns by the columns' names, since a model stores nothing else about them."""
        columns = defaultdict(list)
        for one in example.features:
            choices = (f"{one.namespace}.{one.name}", one.namespace, one.name)
            unknown = choices[1 if one.category is None and one.value is None else 0]
            columns[next((name for name in choices if name in self._known), unknown)].append(one)
        return columns

    def _parse(self, line: str) -> _Example:
        start, *sections = line.split("|")
        words = start.split()
        has_tag = bool(words) and (words[-1][0] == "'" or not start[-1].isspace())
        if has_tag and len(words) == 1 and re.fullmatch(_NUMBER, words[0]):
            has_tag = False  # a label that touches the bar
        tag = words.pop().removeprefix("'") if has_tag else ""
        try:
            if sections and len(list(map(float, words))) <= 3:
                features = [one for section in sections for one in _features(section)]
                if words[2:]:  # what another model predicted, which Vowpal Wabbit adds to its own score
                    features.append(_Feature(_BASE, _BASE, None, repr(float(words[2])), is_amount=True))
                return _Example(words[0] if words else "", words[1] if words[1:] else "1", tag, features)
        except ValueError:
            pass
        raise ValueError("is not a label followed by |namespace feature:number")

    def _cells(self, record: _Example, columns: Sequence[str]) -> list[str]:
        cells = {_LABEL: record.label, _WEIGHT: record.importance, _BASE: "0"}
        cells[_TAG] = "" if _TAG in self._known else record.tag
        for name, own in self._by_column(record).items():
            if name in self._known:
                cells[name] = _kind_and_text(name, own)[1]
        return [cells.get(name, "") for name in columns]


READER = VowpalFile

"""Watching a scorer's rows for unseen values and drift, as `predict` does, without slowing requests.

A check takes about as long as a request. So only large calls and a scorer's first requests get their own.
Later requests lend single rows to a pool, which also shows a fault in a field that candidates share.
"""

from collections.abc import Collection, Mapping
from itertools import count

import numpy as np

from autoctr.bundle.profile import ColumnProfile, Profiler, StreamSample
from autoctr.bundle.surprises import surprises
from autoctr.bundle.unseen import MOST_FIXED_VALUES
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.request import FEW_ROWS, EncodedRequest
from autoctr.data.schema import Rows

_FIRST_REQUESTS = 32
_REQUESTS_PER_ROW, _POOLED_ROWS = 2, 100


class Watch:
    """Threads need no lock: at worst, a pooled row is lost or checked twice."""

    def __init__(self, encoder: Encoder, trained: Mapping[str, ColumnProfile] | None) -> None:
        self._profiler, self._trained, self._encoder = Profiler(encoder), trained, encoder
        self._requests = count()
        self._pool: list[Rows] = []

    def warnings(self, unseen: Mapping[str, float], seen: StreamSample) -> list[str]:
        return surprises(self._profiler, self._trained, unseen, seen.count, seen)

    def request_warnings(self, request: EncodedRequest) -> list[str]:
        number = next(self._requests)
        if number < _FIRST_REQUESTS or request.rows > FEW_ROWS:
            return self._check(request)
        if number % _REQUESTS_PER_ROW:
            return []
        pool = self._pool
        pool.append(request.encoded[np.array([number // _REQUESTS_PER_ROW % request.rows])])
        if len(pool) < _POOLED_ROWS:
            return []
        self._pool = []
        found = self._check(EncodedRequest(Rows.joined(pool[:]), request.schema, [], {}))
        return [f"In recent requests: {warning}" for warning in found]

    def _check(self, request: EncodedRequest) -> list[str]:
        seen, may_be_new = StreamSample(), self._turning_over(request.context)
        seen.add(request.encoded)
        return self.warnings(
            {name: one for name, one in request.unseen.items() if name not in may_be_new}, seen
        )

    def _turning_over(self, context: Collection[str]) -> set[str]:
        """The context's fields of many values. One new user is no fault, however many candidates it has."""
        names = set()
        for group in (cached.group for cached in self._encoder.cache.groups):
            if set(context).issuperset(group.columns):
                schema = group.plan.fields
                many = {name for name, own in schema.vocabularies.items() if own.size - 1 > MOST_FIXED_VALUES}
                names |= {field.name for field in schema.categorical if field.vocabulary in many}
                names |= {field.name for field in schema.sequences if field.vocabulary in many}
        return names

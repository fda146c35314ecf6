import numpy as np

from autoctr.data.schema import Rows


def rows_of(labels, weights=None, groups=None, ids=None):
    none = np.empty((len(labels), 0), np.int32)
    return Rows(none if ids is None else ids, none, none, np.asarray(labels, np.uint8), weights, groups)

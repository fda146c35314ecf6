import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import (
    as_text,
    assert_same_dataset,
    load,
    sample_columns,
)

TEXT = as_text(sample_columns()).encode()


def feather(**options):
    file = io.BytesIO()
    pyarrow.feather.write_feather(pa.table(sample_columns()), file, **options)
    return file.getvalue()


def arrow_stream():
    file, table = io.BytesIO(), pa.table(sample_columns())
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)
    return file.getvalue()


PACKED = {
    "bzip2 -1": bz2.compress(TEXT, 1),
    "bzip2 in two streams": bz2.compress(TEXT[:99]) + bz2.compress(TEXT[99:]),
    "xz": lzma.compress(TEXT),
    "lzma": lzma.compress(TEXT, lzma.FORMAT_ALONE),
    "lz4": pa.compress(TEXT, "lz4", asbytes=True),
    "feather": feather(chunksize=70),
    "gzipped feather": gzip.compress(feather()),
    "arrow stream": arrow_stream(),
}


@pytest.mark.parametrize("form", PACKED)
def test_a_packed_file_gives_the_rows_of_the_plain_one_unless_it_is_cut_short(tmp_path, form):
    assert_same_dataset(load(tmp_path, PACKED[form], "packed"), load(tmp_path, TEXT))
    with pytest.raises(AutoCTRError, match="damaged or cut short"):
        load(tmp_path, PACKED[form][:-40], "packed")


def test_a_format_that_is_not_read_is_named(tmp_path):
    archive, array = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("log.csv", TEXT)
    np.save(array, np.arange(3))
    for content, name in ((archive, "a zip archive"), (array, "a NumPy array")):
        with pytest.raises(AutoCTRError, match=name):
            load(tmp_path, content.getvalue())

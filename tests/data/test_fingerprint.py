import pytest

import autoctr
from tests.data.logs import kinds, load, save, warnings, with_label

COLUMNS = with_label(
    f1=[1 + int(60 * (n / 3000) ** 6) for n in range(3000)], x=[f"[0.{n % 7}, 1.5]" for n in range(3000)]
)
IN_FIRST_RELEASE = "6f5d125f0a1dc741"  # what that release computed for these columns


def test_a_fingerprint_of_the_first_release_selects_its_rules(tmp_path):
    assert kinds(load(tmp_path, COLUMNS)) == {"f1": "categorical", "x": "vector", "click": "label"}
    old = load(tmp_path, COLUMNS, fingerprint=IN_FIRST_RELEASE)
    assert kinds(old) == {"f1": "numeric", "x": "multi", "click": "label"}
    assert "fingerprint" not in warnings(old)


@pytest.mark.slow
def test_a_warm_start_on_the_rows_of_a_first_release_bundle_warns(tmp_path, recwarn):
    path = save(tmp_path, COLUMNS)
    config = {"model": {"kind": "gbdt", "rounds": 2}, "data": {"path": path, "fingerprint": IN_FIRST_RELEASE}}
    bundle = autoctr.train(config)
    assert bundle.config.data.fingerprint == IN_FIRST_RELEASE
    autoctr.train(data=save(tmp_path, COLUMNS | {"f1": COLUMNS["f1"][::-1]}, "other.csv"), start_from=bundle)
    assert not [one for one in recwarn if "count twice" in str(one.message)]
    with pytest.warns(autoctr.AutoCTRWarning, match="count twice"):
        autoctr.train(data=path, start_from=bundle)

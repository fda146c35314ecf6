"""Studies of formats 1 and 2 kept only an outline of their space."""

from random import Random

import pytest

from autoctr.migrations.spaces import documents_from_outline, renamed_params
from autoctr.migrations.studies import possibly_shipped
from autoctr.space.load import assemble_space
from autoctr.study.storage.changes import space_outline

SHIPPED = next(possibly_shipped(2))
SPACES = SHIPPED.spaces | {
    "presets": {"model": {"choice": ["fm", "dnn"]}},
    "empty": {"model": {"kind": "gbdt", "statistics": {}, "row_share": {"float": [0.5, 1], "step": 0.25}}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dcn_family", "auto", "presets", "empty"])
def test_the_outline_gives_a_space_in_which_each_trial_has_its_config(name):
    space, random = assemble_space([SPACES[name]], SHIPPED), Random(0)
    trials = [space.sample(random) for _ in range(15)]
    models = [one.config.to_document()["model"] for one in trials]
    documents = documents_from_outline(space_outline(space), [one.params for one in trials], models)
    rebuilt = assemble_space(documents, SHIPPED)
    assert space_outline(rebuilt) == space_outline(space)
    for params, config in trials:
        assert rebuilt.at(renamed_params(params, rebuilt.parameters())).config == config

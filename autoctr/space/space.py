"""A Space: a Config in which values may be distributions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.config.document import Section, SettingError
from autoctr.config.model import MODEL_CONFIGS
from autoctr.config.presets import expand_preset
from autoctr.config.train import KEYS_FOR_ADAM, TrainConfig, names_adagrad
from autoctr.data.schema import Schema
from autoctr.errors import AutoCTRError
from autoctr.space import nodes
from autoctr.space.nodes import Choice, OneOf, Parameter, Range
from autoctr.space.settings import SearchConfig
from autoctr.space.shipped import Shipped

Params = dict[str, Any]
Picker = Callable[[Parameter], Any]
KeyPath = tuple[str, ...]  # in a config

SMALL_ENOUGH_TO_LIST = 2000


def picking(params: Mapping[str, Any]) -> Picker:
    """These values, and the first value of every other parameter."""
    return lambda parameter: params.get(parameter.name, parameter.extremes()[0])


def _is_shallow(document: Section) -> bool:
    try:
        return build_config(document).model.is_shallow
    except AutoCTRError:
        return False  # the whole config will have the same mistake


class Candidate(NamedTuple):
    params: Params
    config: Config


@dataclass(frozen=True)
class Space:
    name: str
    tree: Any  # the `model` and `train` sections, with parameters in them
    data: DataConfig
    search: SearchConfig
    documents: tuple[Section, ...] = ()  # its sources, from which workers rebuild it
    shipped: Shipped = field(default_factory=Shipped)
    idle: frozenset[str] = frozenset()  # keys that have no effect on this data, and so are not drawn
    sample_rows: int | None = None  # for every config that does not set its own
    conditional: frozenset[KeyPath] = frozenset()  # keys that have an effect only under some values of others

    def for_data(
        self, schema: Schema, sample_rows: int | None = None, *, has_requests: bool = False
    ) -> "Space":
        idle = set() if schema.numeric else {"features.numeric", "features.bins"}
        if not any(one.kind == "multi" for one in schema.sequences):
            idle.add("embedding.pooling")
        if not has_requests:
            idle.add("train.listwise")
        if not schema.recency:
            idle.add("model.recency")
        if not schema.model_age:
            idle |= {"train.half_life", "statistics.fresh"}
        if not (schema.model_age and (schema.categorical or schema.numeric)):
            idle.add("model.trends")
        if sum(not field.is_cross for field in schema.categorical) < 2:
            idle.add("model.cooccurrence")
        if len(schema.categorical) + len(schema.numeric) < 2:
            idle.add("model.crosses")
        if not any(label.follows for label in schema.labels):
            idle.add("outcomes.chained")
        return replace(self, idle=frozenset(idle), sample_rows=sample_rows)

    @property
    def families(self) -> OneOf | None:
        """The `one_of` that chooses the whole model, if there is one."""
        return self._model_node if isinstance(self._model_node, OneOf) else None

    @property
    def _model_node(self) -> Any:
        return self.tree.get("model") if isinstance(self.tree, Mapping) else self.tree

    def family(self, params: Mapping[str, Any]) -> str:
        return params.get(self.families.name, "") if self.families else ""

    def draw(self, pick: Picker) -> Candidate:
        """Draw one config. `pick` is asked only about parameters that affect the result."""
        return self._candidate(*self.decide(pick))

    def decide(self, pick: Picker) -> tuple[Params, Section]:
        """The drawn values, and the document that they give. Conditional keys are drawn last."""
        params: Params = {}

        def pick_once(parameter: Parameter) -> Any:
            if parameter.name not in params:
                params[parameter.name] = pick(parameter)
            return params[parameter.name]

        held_back = self.conditional
        while True:
            document, waiting = self._document(pick_once, held_back)
            effective = (path for path in waiting if self._has_effect(path, waiting[path], params, held_back))
            if (path := next(effective, None)) is None:
                return params, document
            held_back -= {path}

    def _has_effect(self, path: KeyPath, node: Any, params: Params, held_back: frozenset[KeyPath]) -> bool:
        """Found by building the config, which refuses a value that the other keys leave unused."""
        for parameter, branches in nodes.parameters(node):
            for value in parameter.extremes():
                probe = picking({**params, **branches, parameter.name: value})
                try:
                    build_config(self._document(probe, held_back - {path})[0])
                except SettingError as error:
                    if error.is_unused and error.path == path:
                        return False
        return True

    def _document(self, pick: Picker, held_back: frozenset[KeyPath]) -> tuple[Section, dict[KeyPath, Any]]:
        """The document without the `held_back` paths, and the undecided nodes at those paths."""
        waiting = {}

        def decide(node: Any, key: str, path: KeyPath) -> Any:
            if isinstance(node, Choice | Range):
                value = pick(node)
                return decide(node.branches[value], key, path) if isinstance(node, OneOf) else value
            if isinstance(node, Mapping):
                decided = Section((), Section(node).origins)
                for name, item in node.items():
                    if (*path, name) in held_back and nodes.count(item) > 1:
                        waiting[*path, name] = item
                    elif not (f"{key}.{name}" in self.idle and nodes.count(item) > 1):
                        decided[name] = decide(item, name, (*path, name))
                return decided
            if isinstance(node, list):
                return [decide(item, key, (*path, str(index))) for index, item in enumerate(node)]
            return node

        document = self.tree
        while isinstance(document, OneOf):
            document = document.branches[pick(document)]
        if not isinstance(document, Mapping):
            raise AutoCTRError(f"{self.name}: each branch of a top-level one_of needs a `model` section.")
        document = Section(document)
        if "model" in document:
            document["model"] = decide(document["model"], "model", ("model",))
        if isinstance(train := document.get("train"), Mapping):
            document["train"] = self._for_model(Section(train), document.without("train"), decide)
        return decide(document, "", ()), waiting

    def _for_model(self, train: Section, document: Section, decide: Callable[..., Any]) -> Section:
        """`train` without the keys that are meant for other models than the drawn one, or for Adam."""
        has_other_optimizers = nodes.count(train.get("optimizer")) > 1
        model = expand_preset(document).get("model")
        kind = MODEL_CONFIGS.get(str(model.get("kind"))) if isinstance(model, Mapping) else None
        if kind and self._has_choice_of_model:
            train = train.without(*TrainConfig.model_fields.keys() - kind.training_keys)
        if "optimizer" not in train:
            return train
        has_other_models = nodes.count(self._model_node) > 1
        if has_other_models and not _is_shallow(document):
            return train.without("optimizer")
        train["optimizer"] = decide(train["optimizer"], "optimizer", ("train", "optimizer"))
        is_for_others = names_adagrad(train) and (has_other_models or has_other_optimizers)
        return train.without(*KEYS_FOR_ADAM) if is_for_others else train

    def _candidate(self, params: Params, document: Section) -> Candidate:
        config = build_config(self.shipped.expanded(document)).model_copy(update={"data": self.data})
        if config.model.kind == "ensemble":
            raise AutoCTRError(
                f"{self.name}: a search makes its own ensemble. Use one_of to list the models."
            )
        from_search = {"stop_on": self.search.metric, "sample_rows": self.sample_rows}
        unset = {key: value for key, value in from_search.items() if key not in config.train.model_fields_set}
        return Candidate(params, self.shipped.completed(config.with_training(**unset)))

    @property
    def _has_choice_of_model(self) -> bool:
        """Whether `train` may be meant for other models than the drawn one."""
        model = self._model_node
        return isinstance(model, OneOf) or any(isinstance(model.get(k), Choice) for k in ("preset", "kind"))

    def at(self, params: Mapping[str, Any]) -> Candidate:
        return self.draw(picking(params))

    def sample(self, random: Random) -> Candidate:
        return self.draw(lambda parameter: parameter.sample(random))

    def parameters(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter, _ in nodes.parameters(self.tree)}

    def all_candidates(self) -> list[Candidate] | None:
        """Every distinct valid candidate, or None if there are too many to list."""
        if nodes.count(self.tree) > SMALL_ENOUGH_TO_LIST:
            return None
        return list({found.config.model_dump_json(): found for found in self._completions({})}.values())

    def _completions(self, given: Params) -> Iterator[Candidate]:
        undecided: list[Parameter] = []

        def pick(parameter: Parameter) -> Any:
            if parameter.name not in given:
                undecided.append(parameter)
            return given.get(parameter.name, parameter.extremes()[0])

        try:
            found = [self.draw(pick)]
        except AutoCTRError:
            found = []
        if not undecided:
            yield from found
            return
        for value in undecided[0].values():
            yield from self._completions(given | {undecided[0].name: value})

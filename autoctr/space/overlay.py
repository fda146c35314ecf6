"""Laying one space over another, for `extends`, `--set` and the keys beside a `one_of`."""

from collections.abc import Mapping
from typing import Any

from autoctr.config.document import Section, merge
from autoctr.config.model import MODEL_CONFIGS
from autoctr.config.presets import expand_preset
from autoctr.space.nodes import OneOf


def overlay(base: Any, over: Any) -> Any:
    if isinstance(over, OneOf):  # keeps only the branches that it lists
        under = base.branches if isinstance(base, OneOf) else dict.fromkeys(over.branches, base)
        branches = {name: overlay(under.get(name), branch) for name, branch in over.branches.items()}
        return OneOf(over.name, over.options, branches)
    if isinstance(over, Mapping) and not over and base is not None:
        return base
    if isinstance(base, OneOf) and isinstance(over, Mapping) and not {"preset", "kind", "block"} & set(over):
        # A key that names a branch goes to that branch; the others go to all.
        shares = share_with(base.branches, Section(over).without(*base.branches))
        branches = {
            name: overlay(branch, shares[name]) if shares[name] else branch
            for name, branch in base.branches.items()
        }
        branches |= {name: overlay(branches[name], over[name]) for name in branches if name in over}
        return OneOf(base.name, base.options, branches)
    return merge(base, over, overlay)


def share_with(branches: Mapping[str, Any], shared: Section) -> dict[str, Section]:
    """Each branch's part of `shared`. A key that suits only some kinds of model skips the others."""
    skips = {name: {key for key in shared if not _takes(branch, key)} for name, branch in branches.items()}
    nobody_takes = set.intersection(*skips.values())  # left in, to be reported as a mistake
    return {name: shared.without(*(skipped - nobody_takes)) for name, skipped in skips.items()}


def _takes(branch: Any, key: str) -> bool:
    if isinstance(branch, OneOf):
        return any(_takes(inner, key) for inner in branch.branches.values())
    if not isinstance(branch, Mapping):
        return branch is not None
    if isinstance(branch.get("preset"), str):
        branch = expand_preset({"model": branch})["model"]
    if key == "embedding" and branch.get("embedding", True) is None:
        return False
    kind = branch.get("kind", "network" if "towers" in branch else "")
    return not (isinstance(kind, str) and kind in MODEL_CONFIGS) or key in MODEL_CONFIGS[kind].model_fields

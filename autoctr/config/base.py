"""What all config types share: frozen values, no unknown keys, and variants chosen by a tag."""

from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from autoctr.config.locations import remote_location
from autoctr.errors import suggest

# Holds the name of a variant that was written bare (`weight: half`) and then had keys merged into it.
BARE_NAME = "<name>"

Rate = Annotated[float, Field(ge=0, lt=1)]
Depth = Annotated[int, Field(ge=1, le=64)]
Width = Annotated[int, Field(ge=1, le=65_536)]


def _as_text(value: Any) -> Any:
    """YAML turns a column called 2024 into a number and the label value true into a boolean."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | PurePath) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]
_Path = Annotated[Text, AfterValidator(lambda path: remote_location(path) or path)]
Paths = _Path | Annotated[tuple[_Path, ...], Field(min_length=1)]  # several paths are read as one log


def mistake(key: str, message: str, *, is_unused: bool = False) -> PydanticCustomError:
    """An error for a validator to raise. It is reported at the line of `key` (which may be dotted)."""
    return PydanticCustomError("mistake", "{message}", {"key": key, "message": message, "unused": is_unused})


def _with_tag(value: Mapping[str, Any], tag: str) -> dict[str, Any]:
    return {tag if key == BARE_NAME else key: item for key, item in value.items()}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            value, known = _with_tag(value, "kind"), cls.known_keys()
            for key in value:
                if key not in known:
                    raise mistake(str(key), f"unknown key '{key}'. {suggest(key, known)}")
        return value

    @classmethod
    def known_keys(cls) -> Collection[str]:
        return cls.model_fields

    def refuse_unused(self, keys: str, *, unless: bool, needs: str) -> None:
        """Refuse a changed value in any of the space-separated `keys` when it would have no effect."""
        for key in keys.split():
            if not unless and getattr(self, key) != type(self).model_fields[key].default:
                raise mistake(
                    key, f"has no effect without {needs}. Remove it, or use {needs}.", is_unused=True
                )


Variant = TypeVar("Variant", bound=Settings)


def pick_variant(
    value: Any, tag: str, variants: Mapping[str, type[Variant]], default: str = "", *, is_open: bool = False
) -> Any:
    """Validate `value` as the variant that its `tag` key names. A bare name stands for `{tag: name}`.

    `is_open` says that users may add variants.
    """
    if isinstance(value, Settings):
        return value
    if isinstance(value, str):
        value = {tag: value}
    if not isinstance(value, Mapping):
        raise mistake("", f"expected a name or a mapping, got {value!r}. {suggest('', variants)}")
    value = _with_tag(value, tag)
    name = value.get(tag, default)
    if not name:
        raise mistake("", f"needs the key '{tag}'. {suggest('', variants)}")
    if not isinstance(name, str) or name not in variants:
        own = " If it is your own, import its file first, or name that with --import." if is_open else ""
        raise mistake(tag, f"unknown {tag} '{name}'. {suggest(name, variants)}{own}")
    return variants[name].model_validate(value)


def by_kind(*variants: type[Settings], default: str = "") -> BeforeValidator:
    """A validator for a union of config types. It picks the type whose `kind` Literal has the given name."""
    named = {
        name: variant for variant in variants for name in get_args(variant.model_fields["kind"].annotation)
    }
    return BeforeValidator(lambda value: pick_variant(value, "kind", named, default))

"""Converts between the values of one annotation and plain JSON. Imported only once a handler has such a type."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError

from ..compat import lost_maps
from ..values import codec
from ..values.errors import InvalidValue
from ..values.reporting import Report
from .annotations import CONFIG, is_record

_NOT_A_MAP = ("dict_type", "model_type", "dataclass_type", "model_attributes_type")
_MOST_NAMED = 3


class Converter:
    def __init__(self, annotation: Any, what: str) -> None:
        """`what` starts the path in messages."""
        self._what, self._keys = what, _keys_read_by(annotation)
        try:
            # Inside a list, since a dataclass by itself takes no config.
            self._adapter: TypeAdapter[list[Any]] = TypeAdapter(list[annotation], config=CONFIG)
            self._adapter.rebuild()
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise InvalidValue(f"The type of {what} cannot be used: {error.message}") from None

    def load(self, data: Any) -> Any:
        if isinstance(data, dict) and type(data) is not dict:
            # A shared state copies each value that is read, and Pydantic would read past that.
            data = {key: data[key] for key in self._keys or list(data) if key in data}
        try:
            return self._adapter.validate_python([data], strict=False, by_name=True)[0]
        except ValidationError as error:
            errors = error.errors(include_url=False)
        lists = [each["input"] for each in errors if each["type"] in _NOT_A_MAP and type(each["input"]) is list]
        if (mended := lost_maps.restored(data, lists)) != data:
            return self.load(mended)
        found = "; ".join(f"{self._what}{_path(each['loc'][1:])}: {each['msg']}" for each in errors[:_MOST_NAMED])
        more = f"; and {len(errors) - _MOST_NAMED} more" * (len(errors) > _MOST_NAMED)
        raise InvalidValue(f"A value does not fit its annotation. {found}{more}.")

    def dump(self, value: Any, report: Report) -> Any:
        """Plain JSON that is known to load. The value may be that already."""
        try:
            (data,) = self._adapter.dump_python([value], mode="json", by_alias=False, round_trip=True, warnings=False)
        except UnicodeError:
            raise InvalidValue(
                f"{self._what} has bytes or text that are not UTF-8. For bytes, give its model "
                "ConfigDict(ser_json_bytes='base64', val_json_bytes='base64')."
            ) from None
        except (TypeError, ValueError) as error:
            raise InvalidValue(f"{self._what} cannot be stored as JSON: {error}") from None
        loaded = self.load(data)
        if data != value:
            _settle(value, data, self._what)
            if (path := _difference(value, loaded)) is not None:
                report(
                    f"{self._what}{path} will not come back as it went in, since its annotation does not restore it "
                    "from JSON. Annotate it with its exact type, or pass it in a form that JSON keeps."
                )
        return data

    def snapshot(self, value: Any) -> Any:
        """A copy to compare with a later one."""
        return self._adapter.dump_python([value], mode="json", warnings=False, fallback=id)[0]


def _keys_read_by(kind: Any) -> Collection[str] | None:
    """None if it may read any key."""
    if not is_record(kind):
        return None
    if not hasattr(kind, "__pydantic_fields__"):
        return list(kind.__dataclass_fields__)
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    has_aliases = any(field.validation_alias for field in kind.__pydantic_fields__.values())
    sees_all = any(each.info.mode != "after" for each in kind.__pydantic_decorators__.model_validators.values())
    return None if has_aliases or sees_all or config.get("extra", "ignore") != "ignore" else kind.__pydantic_fields__


def _path(location: Collection[int | str]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part:.100}" for part in location)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if is_record(type(value)):
        names = getattr(value, "__dataclass_fields__", None) or vars(value)
        return {name: getattr(value, name, None) for name in names}
    return None


def _settle(value: Any, data: Any, what: str) -> None:
    """Refuse keys that have become one, and sort sets, whose order would differ from process to process."""
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if isinstance(value, (set, frozenset)) and isinstance(data, list):
        for pair in zip(value, data, strict=False):
            _settle(*pair, what)
        data.sort(key=lambda each: (0, each) if isinstance(each, (int, float)) else (1, codec.encode(each)))
    elif isinstance(data, (dict, list)) and (members := _members(value)):
        if len(data) < len(members) and members is value and not all(isinstance(key, str) for key in value):
            raise InvalidValue(f"{what} has a dict with keys that are the same as text. Keep one of them.")
        if is_record(type(value)) and isinstance(data, dict):
            members = {name: members.get(name) for name in data}
        for pair in zip(members.values(), data.values() if isinstance(data, dict) else data, strict=False):
            _settle(*pair, what)


def _difference(given: Any, loaded: Any) -> str | None:
    """The path of the first loss. A value that was given in its JSON form loses nothing by being converted."""
    if given == loaded:
        return None
    if isinstance(given, datetime) and isinstance(loaded, datetime):  # In a repeated hour, no two zones are equal.
        return None if given.isoformat() == loaded.isoformat() else ""
    ours, theirs = _members(given), _members(loaded)
    if ours is None or theirs is None:
        is_json_form = type(given) in (str, int, float, list, dict) and type(loaded) not in (type(given), type(None))
        return None if is_json_form else ""
    if is_record(type(given)) and type(given) is not type(loaded):
        return ""
    for key, member in ours.items():
        if key not in theirs and (not isinstance(key, str) or len(theirs) < len(ours)):
            return "" if not is_record(type(loaded)) else f".{key}"
        if key in theirs and (path := _difference(member, theirs[key])) is not None:
            return (f".{key}" if isinstance(key, str) else "[...]") + path
    return None

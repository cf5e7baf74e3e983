"""Reading `name:key=value,key=value` into a constructor's arguments."""

import difflib
import inspect
import math
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from tracker.errors import TrackerError

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def unknown(what: str, name: str, known: Iterable[str]) -> TrackerError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return TrackerError(f"unknown {what} {name!r}.{hint} Known: {', '.join(names) or 'none'}.")


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    name, _, rest = spec.partition(":")
    options: dict[str, str] = {}
    # A comma ends a value only where another `key=` follows.
    for item in re.split(r",(?=\s*[\w-]+=)", rest) if rest else ():
        key, equals, value = item.partition("=")
        key = key.strip().replace("-", "_")
        if not equals:
            raise TrackerError(f"{name}: write options as {name}:key=value,key=value")
        if key in options:
            raise TrackerError(f"{name}: option {key!r} is given twice")
        options[key] = value.strip()
    return name.strip(), options


def parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """By the name that users type: `lambda_` is `lambda`."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # annotations that exist only for the type checker
        signature = inspect.signature(factory)
    return {
        name.removesuffix("_"): parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def bind(name: str, factory: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of the factory, defaults included, with text converted to its type."""
    accepted = parameters(factory)
    for key in given.keys() - accepted.keys():
        raise unknown(f"option of {name}", key, accepted)
    arguments = {}
    for key, parameter in accepted.items():
        if key not in given and parameter.default is parameter.empty:
            raise TrackerError(f"{name} needs the option {key}: write {name}:{key}=...")
        value = given.get(key, parameter.default)
        if key in given and isinstance(value, str):
            try:
                value = _convert(value, _type_of(parameter))
            except ValueError as error:
                raise TrackerError(f"{name}: {key} must be {error}, not {value!r}") from None
        arguments[parameter.name] = value
    return arguments


def _type_of(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str):
        return type(parameter.default)
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return next(each for each in typing.get_args(annotation) if each is not type(None))
    return annotation


def _convert(text: str, kind: Any) -> Any:
    """Raises ValueError with what was expected."""
    if typing.get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in typing.get_args(kind)}
        if text not in choices:
            raise ValueError(" or ".join(choices))
        return choices[text]
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise ValueError("true or false")
        return _BOOLEANS[text.lower()]
    if kind in (int, float):
        try:
            if math.isfinite(number := kind(text)):
                return number
        except ValueError:
            pass
        raise ValueError("a whole number" if kind is int else "a number")
    return text

"""The admission role."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from . import _host
from .call import Call
from .shapes import Fields, Object, Operation, Request


class Admission(Call):
    """One call of an admission hook. A hook that says nothing allows the request."""

    def __init__(self) -> None:
        self.request: Request = _host.decode(_host.inputs.request())
        self._mutated: bytes | None = None

    def old_object(self, fields: Fields | None = None) -> Object | None:
        """The object as it was before the request. On DELETE only this one exists."""
        return cast(Object | None, _host.decode(_host.ask(_host.inputs.old_object, _host.options(fields=fields))))

    def allow(self) -> None:
        """Takes back an earlier denial."""
        _host.verdict.allow()

    def deny(self, message: str, code: int = 403) -> None:
        """Refuses the request."""
        _host.verdict.deny(code, message)

    def warn(self, message: str) -> None:
        """Shows a warning to the client."""
        _host.verdict.warn(message)

    def patch(self, operations: Sequence[Operation]) -> None:
        """Appends operations to the answer of a mutating hook. `mutate` does not see them."""
        if operations:
            _host.verdict.patch(_host.encode(list(operations)))

    @contextmanager
    def mutate(self) -> Iterator[Object]:
        """Gives the object to edit in a `with` block, and patches in the changes. On DELETE they are dropped."""
        current = self._mutated or _host.ask(_host.inputs.object, b"")
        edited = _host.decode(current) or {}
        yield edited
        if current is not None:
            self._mutated = _host.encode(edited)
            self.patch(list(_diff("", _host.decode(current), _host.decode(self._mutated))))


def _diff(path: str, before: Any, after: Any) -> Iterator[Operation]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            child = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": child}
            elif key not in before:
                yield {"op": "add", "path": child, "value": after[key]}
            else:
                yield from _diff(child, before[key], after[key])
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            yield from _diff(f"{path}/{index}", was, now)
    # In Python, True equals 1.
    elif before != after or type(before) is not type(after):
        yield {"op": "replace", "path": path, "value": after}

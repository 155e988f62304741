"""Reads of the cluster. The host runs the caller again when an answer changes."""

from collections.abc import Iterator
from typing import TypedDict, Unpack, cast

from . import _host
from .shapes import Fields, Object, Page, Selector, ServedKind, Where


class ListOptions(TypedDict, total=False):
    namespace: str | None
    selector: Selector
    owner: str
    """An owner's UID."""
    where: Where
    fields: Fields
    limit: int
    """The size of a page."""
    live: bool


def get(
    api_version: str,
    kind: str,
    name: str,
    *,
    namespace: str | None = None,
    fields: Fields | None = None,
    live: bool = False,
) -> Object | None:
    """An object, or None if it does not exist. `live` asks the API server rather than the cache."""
    query = _host.options(apiVersion=api_version, kind=kind, name=name, namespace=namespace, fields=fields, live=live)
    return cast(Object | None, _host.decode(_host.ask(_host.reads.get, query)))


def list_page(api_version: str, kind: str, token: str | None = None, **options: Unpack[ListOptions]) -> Page:
    """One page of objects, ordered by namespace and name."""
    query = _host.options(apiVersion=api_version, kind=kind, **options, **{"continue": token})
    page = _host.decode(_host.ask(_host.reads.list, query))
    return {"items": page["items"], "token": page.get("continue")}


def list_objects(api_version: str, kind: str, **options: Unpack[ListOptions]) -> Iterator[Object]:
    """The objects of every page, holding one page at a time."""
    token = None
    while True:
        page = list_page(api_version, kind, token, **options)
        yield from page["items"]
        if not (token := page["token"]):
            return


def kinds() -> list[ServedKind]:
    """The kinds that the cluster serves and the plugin may read."""
    return cast(list[ServedKind], _host.decode(_host.ask(_host.reads.kinds)))


def allowed(
    verb: str,
    api_version: str,
    kind: str,
    name: str | None = None,
    *,
    namespace: str | None = None,
    subresource: str | None = None,
) -> bool:
    """Whether the grants and the host's own protections permit a verb."""
    access = _host.options(
        verb=verb, apiVersion=api_version, kind=kind, name=name, namespace=namespace, subresource=subresource
    )
    return cast(bool, _host.ask(_host.reads.allowed, access))

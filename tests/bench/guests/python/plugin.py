"""The example no-privileged, in Python."""

import davit


def privileged(pod: davit.Object | None) -> list[tuple[str, str | None]]:
    spec = (pod or {}).get("spec") or {}
    return [
        (container["name"], container.get("image"))
        for sort in ("containers", "initContainers", "ephemeralContainers")
        for container in spec.get(sort) or []
        if (container.get("securityContext") or {}).get("privileged")
    ]


@davit.on_admit("pods")
def pods(call: davit.Admission) -> None:
    containers = privileged(call.object(["spec"]))
    # A pod from before the plugin may still change in other ways, or it could never lose its finalizers.
    if containers and containers != privileged(call.old_object(["spec"])):
        call.deny(f"privileged containers are not allowed: {', '.join(name for name, _ in containers)}")

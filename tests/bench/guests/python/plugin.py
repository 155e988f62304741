"""The example no-privileged, in Python."""

import davit


def privileged(pod: davit.Object | None) -> list[str]:
    spec = (pod or {}).get("spec") or {}
    return [
        container["name"]
        for sort in ("containers", "initContainers", "ephemeralContainers")
        for container in spec.get(sort) or []
        if (container.get("securityContext") or {}).get("privileged")
    ]


@davit.on_admit("pods")
def pods(call: davit.Admission) -> None:
    if names := privileged(call.object(["spec"])):
        # A pod from before the plugin must still be able to lose its finalizers.
        before = privileged(call.old_object(["spec"]))
        if names := [name for name in names if name not in before]:
            call.deny(f"privileged containers are not allowed: {', '.join(names)}")

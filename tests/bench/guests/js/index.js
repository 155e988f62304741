// The example no-privileged, in JavaScript.

import * as davit from "davit-sdk";

/** @param {davit.KubeObject | undefined} pod */
const privileged = (pod) =>
  ["containers", "initContainers", "ephemeralContainers"]
    .flatMap((sort) => pod?.spec?.[sort] ?? [])
    .filter((container) => container.securityContext?.privileged)
    .map((container) => container.name);

davit.onAdmit("pods", (call) => {
  const names = privileged(call.object(["spec"]));
  if (names.length === 0) return;
  // A pod from before the plugin must still be able to lose its finalizers.
  const before = privileged(call.oldObject(["spec"]));
  const added = names.filter((name) => !before.includes(name));
  if (added.length > 0) call.deny(`privileged containers are not allowed: ${added.join(", ")}`);
});

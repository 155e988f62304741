// The example no-privileged, in JavaScript.

import * as davit from "davit-sdk";

/** @param {davit.KubeObject | undefined} pod */
const privileged = (pod) =>
  ["containers", "initContainers", "ephemeralContainers"]
    .flatMap((sort) => pod?.spec?.[sort] ?? [])
    .filter((container) => container.securityContext?.privileged)
    .map(({ name, image }) => ({ name, image }));

davit.onAdmit("pods", (call) => {
  const containers = privileged(call.object(["spec"]));
  if (containers.length === 0) return;
  // A pod from before the plugin may still change in other ways, or it could never lose its finalizers.
  if (JSON.stringify(containers) === JSON.stringify(privileged(call.oldObject(["spec"])))) return;
  call.deny(`privileged containers are not allowed: ${containers.map(({ name }) => name).join(", ")}`);
});

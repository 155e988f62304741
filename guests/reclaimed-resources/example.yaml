# Needs the node agent: set agent.enabled=true in the chart.
apiVersion: davit.dev/v1alpha1
kind: Plugin
metadata: {name: reclaimed-resources}
spec:
  module: bundled:reclaimed-resources
  grantRequested: true
  settings: {cpuReservePercent: 10, memoryReservePercent: 20}
---
# It asks for no native CPU or memory, so it fits on a node whose requests are all taken.
apiVersion: v1
kind: Pod
metadata: {name: batch, namespace: default}
spec:
  containers:
    - name: work
      image: busybox
      command: [sh, -c, "while :; do :; done"]
      resources:
        limits: {gocrane.io/cpu: 1, gocrane.io/memory: 256Mi}

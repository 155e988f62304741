# Holds the pods of a dark kosmos node for up to six hours.
apiVersion: davit.dev/v1alpha1
kind: Plugin
metadata:
  name: kosmos-eviction-guard
spec:
  module: bundled:kosmos-eviction-guard
  grantRequested: true
  settings:
    nodeSelector:
      matchLabels:
        kosmos.io/node: "true"
    maxHoldSeconds: 21600

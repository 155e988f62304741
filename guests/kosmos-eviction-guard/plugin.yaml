apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: kosmos-eviction-guard
version: 0.1.1
description: Keeps Kubernetes from evicting the pods of a kosmos node whose link is down.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    nodeSelector:
      description: The nodes to guard, as a label selector or as a plain map of labels.
      type: object
      default: {matchLabels: {kosmos.io/node: "true"}}
    users:
      description: The callers whose deletes are held.
      type: array
      minItems: 1
      items: {type: string, minLength: 1}
      default: ["system:serviceaccount:kube-system:node-controller"]
    maxHoldSeconds:
      description: The longest hold, counted from when the node stopped being Ready. Unlimited when left out.
      type: [integer, "null"]
      minimum: 0
    guardEvictionApi:
      description: Also answer these callers' pods/eviction requests, with 429.
      type: boolean
      default: false
permissions:
  resources:
    - apiGroups: [""]
      kinds: [Node]
      verbs: [get, list]
      fields:
        - metadata.annotations
        - metadata.creationTimestamp
        - metadata.labels
        - spec.taints
        - status.conditions.lastTransitionTime
        - status.conditions.status
        - status.conditions.type
    - apiGroups: [""]
      kinds: [Pod]
      verbs: [get, list, delete]
      fields:
        - metadata.annotations['eviction-guard.davit.dev/skip']
        - metadata.creationTimestamp
        - metadata.deletionTimestamp
        - metadata.labels['kosmos-io/pod']
        - spec.nodeName
        - spec.tolerations
        - status.conditions
        - status.phase
    - {apiGroups: [""], kinds: [Pod], subresource: status, verbs: [patch]}
  events: true
optionalPermissions:
  # For the annotation that records a hold of kosmos pods.
  resources:
    - {apiGroups: [""], kinds: [Node], verbs: [patch]}
cache:
  - {apiVersion: v1, kind: Node}
hooks:
  admission:
    # configure narrows this to the users and to the guarded nodes' names.
    - name: deletes
      rules:
        - {apiGroups: [""], resources: [pods], operations: [DELETE]}
      failurePolicy: Fail
    # An Eviction does not name its node, so failing closed would block evictions on every node.
    - name: evictions
      enabled: false
      rules:
        - {apiGroups: [""], resources: [pods/eviction], operations: [CREATE]}
      failurePolicy: Ignore
  reconcile:
    # Every node, because one that stops matching the selector may still have held pods.
    - name: nodes
      for:
        - {apiVersion: v1, kind: Node}

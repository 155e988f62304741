apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: contract-1-0
version: 1.0.0
description: Uses every import and export of contract 1.0.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    greeting: {type: string, default: hello}
permissions:
  resources:
    - {apiGroups: [""], kinds: [ConfigMap], verbs: [get, list, create, patch, delete]}
    - {apiGroups: [""], kinds: [Node], verbs: [get]}
    - {apiGroups: [""], kinds: [Pod], verbs: [list]}
  events: true
  node:
    usage: true
    controls: [cpuQuota, cpuWeight, memoryLimit]
    statusKeys: [example.com/cpu]
optionalPermissions:
  http:
    - {host: vendor.example, methods: [GET, POST]}
limits: {memory: 32Mi}
cache:
  - {apiVersion: v1, kind: ConfigMap}
hooks:
  admission:
    - name: review
      mutating: true
      rules:
        - {apiGroups: [""], resources: [configmaps], operations: [CREATE, UPDATE]}
      objectSelector: {matchLabels: {example.com/hook: review}}
      failurePolicy: Fail
  reconcile:
    - name: effects
      for:
        - {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {example.com/hook: effects}}}
      owns: [{apiVersion: v1, kind: ConfigMap}]
    - name: fetch
      for:
        - {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {example.com/hook: fetch}}}
  node:
    - {name: limits, intervalSeconds: 10}

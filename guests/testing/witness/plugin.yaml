apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: witness
version: 1.0.0
description: Misbehaves as a ConfigMap's data.do says, for the tests of the offline and observing commands.
settingsSchema:
  type: object
  properties:
    apiToken: {type: string}
optionalPermissions:
  resources:
    - {apiGroups: [""], kinds: [Secret], verbs: [get]}
  events: true
hooks:
  admission:
    - name: judge
      mutating: true
      objectSelector: {matchLabels: {witness: judge}}
      rules: [{apiGroups: [""], resources: [configmaps, secrets], operations: [CREATE, UPDATE]}]
  reconcile:
    - name: work
      for: [{apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {witness: work}}}]
      owns: [{apiVersion: v1, kind: ConfigMap}]

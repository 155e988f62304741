apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: ttl-janitor
version: 0.1.0
description: Deletes objects when their annotation says so.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    kinds:
      description: The kinds to look after. Any but ConfigMaps, pods and Jobs need a grant of get, list and delete.
      type: array
      minItems: 1
      items:
        type: object
        additionalProperties: false
        required: [apiVersion, kind]
        properties: {apiVersion: {type: string}, kind: {type: string}}
      default: [{apiVersion: v1, kind: ConfigMap}]
permissions:
  events: true
optionalPermissions:
  resources:
    - {apiGroups: [""], kinds: [ConfigMap, Pod], verbs: [get, list, delete]}
    - {apiGroups: [batch], kinds: [Job], verbs: [get, list, delete]}
hooks:
  reconcile:
    # `configure` enables it, for the kinds in the settings.
    - name: objects
      enabled: false
      for:
        - {apiVersion: v1, kind: ConfigMap}

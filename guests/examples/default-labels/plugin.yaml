apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: default-labels
version: 0.1.0
description: Adds missing labels to pods and ConfigMaps.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    labels:
      description: The labels to add. One that an object already has keeps its value.
      type: object
      additionalProperties: {type: string}
      default: {}
hooks:
  admission:
    - name: objects
      mutating: true
      rules:
        - {apiGroups: [""], resources: [pods, configmaps], operations: [CREATE, UPDATE]}
      failurePolicy: Ignore

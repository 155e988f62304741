apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: puppet
version: 0.1.0
description: Does whatever its script says. It asks for nothing, and its settings switch its hooks on.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    hooks: {type: object, description: What configure returns.}
    configure: {type: array, description: Steps to take in configure.}
    script: {type: array, description: Steps to take in every other call.}
hooks:
  admission:
    - {name: check, enabled: false}
    - {name: change, mutating: true, enabled: false}
  reconcile:
    - {name: work, enabled: false}
    - {name: guard, finalizer: true, enabled: false}

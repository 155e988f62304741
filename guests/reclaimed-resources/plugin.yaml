apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: reclaimed-resources
version: 0.1.1
description: Sells a node's idle CPU and memory as extended resources, and holds pods to what they bought.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    cpuResource: {type: string, default: gocrane.io/cpu, description: The name under which idle CPU is advertised.}
    cpuUnit: {enum: [cores, millicores], default: cores, description: What one of cpuResource stands for.}
    memoryResource: {type: string, default: gocrane.io/memory, description: The name under which idle bytes are advertised.}
    cpuReservePercent: {type: number, minimum: 0, maximum: 100, default: 0, description: The share of allocatable CPU that is never sold.}
    memoryReservePercent: {type: number, minimum: 0, maximum: 100, default: 0, description: The share of allocatable memory that is never sold.}
    useMeasurement: {type: boolean, default: true, description: Whether the node's own measured use is a source.}
    usePrediction: {type: boolean, default: true, description: Whether the node's TimeSeriesPrediction is a source.}
    predictionWindowSeconds: {type: integer, minimum: 1, maximum: 604800, default: 1800, description: How far ahead the predicted peak is sought.}
    predictionTemplate: {type: object, description: The spec of a TimeSeriesPrediction to make for each node.}
    intervalSeconds: {type: integer, minimum: 1, maximum: 300, default: 5, description: The time between measurements and between throttling steps.}
    smoothingSeconds: {type: integer, minimum: 0, maximum: 86400, default: 60, description: The time constant of the measurement's moving average.}
    minChangePercent: {type: number, minimum: 0, maximum: 100, default: 10, description: A smaller change of an advertised amount is put off.}
    maxDelaySeconds: {type: integer, minimum: 0, maximum: 86400, default: 300, description: How long a small change is put off.}
    throttleAbovePercent: {type: integer, minimum: 1, maximum: 100, default: 80, description: The watermark of node CPU use. 100 turns throttling off.}
    restoreMarginPercent: {type: integer, minimum: 0, maximum: 99, default: 5, description: How far below the watermark use must fall before pods are restored.}
    throttleStepPercent: {type: integer, minimum: 1, maximum: 100, default: 25, description: One step, as a share of a pod's extended limit.}
    throttleFloorPercent: {type: integer, minimum: 1, maximum: 100, default: 10, description: The share of its extended limit that a pod always keeps.}
    idleCpu: {type: boolean, default: false, description: Whether pods that run on reclaimed CPU alone get the kernel's idle priority.}
    idleCpuQuota: {type: boolean, default: true, description: Whether idle pods keep their CPU quota. Without one they use whatever other pods leave, and are never throttled.}
    memoryHighPercent: {type: integer, minimum: 1, maximum: 100, default: 100, description: The share of its extended memory limit above which a container is slowed down. 100 turns that off.}
    evictAbovePercent: {type: integer, minimum: 1, maximum: 100, description: The share of allocatable memory in use above which holders are evicted. Without it none is.}
    evictGraceSeconds: {type: integer, minimum: 1, maximum: 3600, default: 10, description: The longest grace period of an evicted pod.}
permissions:
  resources:
    - apiGroups: [""]
      kinds: [Node]
      verbs: [get]
      fields:
        - metadata.annotations
        - status.allocatable
        - status.capacity
    - apiGroups: [""]
      kinds: [Pod]
      verbs: [list]
      fields:
        - metadata.annotations['kubernetes.io/config.mirror']
        - metadata.deletionTimestamp
        - spec.containers.name
        - spec.containers.resources
        - spec.initContainers.name
        - spec.initContainers.resources
        - spec.initContainers.restartPolicy
        - spec.nodeName
        - spec.overhead
        - spec.priority
        - spec.resources.requests
        - spec.terminationGracePeriodSeconds
        - status.containerStatuses.name
        - status.containerStatuses.resources.requests
        - status.initContainerStatuses.name
        - status.initContainerStatuses.resources.requests
        - status.phase
  node:
    usage: true
    controls: [cpuQuota, cpuWeight, memoryLimit]
optionalPermissions:
  resources:
    - {apiGroups: [prediction.crane.io], kinds: [TimeSeriesPrediction], verbs: [get], namespaces: [crane-system]}
    - {apiGroups: [""], kinds: [Pod], subresource: eviction, verbs: [create]}
  # Optional, so that an operator grants only the controls and the two names that the settings choose.
  node:
    controls: [cpuIdle, memoryHigh]
    statusKeys: [gocrane.io/cpu, gocrane.io/memory, kubernetes.io/batch-cpu, kubernetes.io/batch-memory]
hooks:
  node:
    - {name: reclaim, intervalSeconds: 5}
  reconcile:
    - name: predictions
      for: [{apiVersion: v1, kind: Node}]
      owns: [{apiVersion: prediction.crane.io/v1alpha1, kind: TimeSeriesPrediction}]
      enabled: false

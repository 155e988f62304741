apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: podgroup-owner
version: 0.1.1
description: Gives pods a Volcano PodGroup that has the right owner and is released when they finish.
settingsSchema:
  type: object
  additionalProperties: false
  properties:
    schedulerNames:
      description: Pods of these schedulers are given a group.
      type: array
      minItems: 1
      items: {type: string, minLength: 1}
      default: [volcano]
    releaseAfterSeconds:
      description: How long a group outlives its last unfinished pod.
      type: integer
      minimum: 0
      default: 10
    rules: &rules
      description: Which owner of a pod gets the group. By default Deployment 0, batch Job 0 and Argo Workflow -1.
      type: array
      items:
        type: object
        additionalProperties: false
        required: [kind]
        properties:
          apiVersion: &version {description: Only its group counts., type: string, minLength: 1}
          apiversion: *version
          kind: &kind {description: In any case., type: string, minLength: 1}
          adjustLevel: &level {description: "0 is that owner, and -1 the one below it.", type: integer, maximum: 0}
          adjust-level: *level
    podgroup-level-rules: {<<: *rules, description: Another name for rules.}
    podgroupLevel: {<<: *rules, description: Another name for rules.}
    sweepLeakedAfterSeconds:
      description: If set, Volcano's own podgroup-UID groups are deleted once no unfinished pod has named them this long.
      type: integer
      minimum: 1
    releaseOperatorGroups:
      description: Owner kinds whose operators make their own groups. Such a group is deleted once its pods have finished.
      type: array
      default: []
      items:
        type: object
        additionalProperties: false
        required: [apiVersion, kind]
        properties:
          apiVersion: *version
          kind: *kind
          afterSeconds:
            description: How long no unfinished pod must have named the group. By default 300.
            type: integer
            minimum: 1
            maximum: 31536000
    ignorePodValidationWebhook:
      description: Link pods even while Volcano's /pods/validate webhook is registered. Safe from Volcano 1.12 on.
      type: boolean
      default: false
permissions:
  resources:
    - {apiGroups: [scheduling.volcano.sh], kinds: [PodGroup], verbs: [get, list, create, patch, delete]}
    - apiGroups: [""]
      kinds: [Pod]
      verbs: [get, list]
      fields:
        - metadata.annotations
        - metadata.creationTimestamp
        - metadata.deletionTimestamp
        - metadata.labels
        - metadata.ownerReferences
        - spec.containers.resources
        - spec.initContainers.resources
        - spec.initContainers.restartPolicy
        - spec.nodeName
        - spec.overhead
        - spec.priorityClassName
        - spec.resources
        - spec.schedulerName
        - status.phase
    - apiGroups: [apps]
      kinds: [DaemonSet, Deployment, ReplicaSet, StatefulSet]
      verbs: [get]
      fields: &owner [metadata.annotations, metadata.deletionTimestamp, metadata.ownerReferences, spec.replicas, spec.selector]
    - {apiGroups: [batch], kinds: [CronJob, Job], verbs: [get], fields: *owner}
    # A pod can be an owner too, as Spark's driver is.
    - {apiGroups: [""], kinds: [Pod], verbs: [get], fields: *owner}
    - apiGroups: [admissionregistration.k8s.io]
      kinds: [ValidatingWebhookConfiguration]
      verbs: [list]
      fields:
        - webhooks.clientConfig.service.path
        - webhooks.clientConfig.url
        - webhooks.name
  events: true
optionalPermissions:
  resources:
    - {apiGroups: [argoproj.io], kinds: [CronWorkflow, Workflow], verbs: [get], fields: *owner}
cache:
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: apps/v1, kind: ReplicaSet}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: batch/v1, kind: Job}
  - {apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup}
hooks:
  admission:
    - name: pods
      mutating: true
      rules:
        - {apiGroups: [""], resources: [pods], operations: [CREATE]}
      failurePolicy: Ignore
      # Another webhook may be the one that sets the scheduler's name.
      reinvocationPolicy: IfNeeded
  reconcile:
    - name: groups
      for:
        - apiVersion: v1
          kind: Pod
          key: {annotation: scheduling.k8s.io/group-name}
        - apiVersion: scheduling.volcano.sh/v1beta1
          kind: PodGroup
          key: {field: metadata.name}
    - name: operators
      enabled: false
      for:
        - apiVersion: scheduling.volcano.sh/v1beta1
          kind: PodGroup
          key: {field: metadata.name}

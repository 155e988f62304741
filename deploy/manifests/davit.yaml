# Made by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: davit-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugins.davit.dev
spec:
  group: davit.dev
  names:
    kind: Plugin
    listKind: PluginList
    plural: plugins
    singular: plugin
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.serving.version
      name: Version
      priority: 0
      type: string
    - jsonPath: .spec.mode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.module
      name: Module
      priority: 1
      type: string
    - jsonPath: .status.serving.sha256
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A WebAssembly module that the Davit host runs, with its settings and grants.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z0-9-]+$
                type: string
            type: object
          spec:
            description: A module, its settings, and what it may do.
            properties:
              admission:
                description: "For a Kubewarden policy: which requests it gets, in place of what its metadata says."
                properties:
                  failurePolicy:
                    description: "Fail or Ignore: what becomes of a request when the hook fails or cannot be reached."
                    enum:
                    - Fail
                    - Ignore
                    type: string
                  matchConditions:
                    description: CEL expressions that must all hold for the hook to get a request.
                    items:
                      description: A CEL expression that must hold for the API server to ask the hook.
                      properties:
                        expression:
                          description: The expression.
                          type: string
                        name:
                          description: What the API server calls it in errors.
                          type: string
                      required:
                      - name
                      - expression
                      type: object
                    type: array
                  mutating:
                    description: Whether the hook may change the object.
                    type: boolean
                  namespaceSelector:
                    description: >-
                      The hook gets only requests in namespaces with these labels. Its reads are not
                      bound by this.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A condition on one label.
                          properties:
                            key:
                              description: The label's name.
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: Required for In and NotIn, and empty otherwise.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  objectSelector:
                    description: The hook gets only objects with these labels.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A condition on one label.
                          properties:
                            key:
                              description: The label's name.
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: Required for In and NotIn, and empty otherwise.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  rules:
                    description: The requests that the hook is for, as in a webhook.
                    items:
                      description: The requests that an admission hook is for.
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and "*" is any.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions. By default, any.
                          items:
                            type: string
                          type: array
                        operations:
                          description: The operations on them.
                          items:
                            description: The operation of an admission request.
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resources:
                          description: Resources, such as pods, pods/eviction or "*".
                          items:
                            type: string
                          type: array
                        scope:
                          description: Whether a rule is for namespaced resources, cluster-scoped ones, or both.
                          enum:
                          - "*"
                          - Cluster
                          - Namespaced
                          type: string
                      required:
                      - apiGroups
                      - resources
                      - operations
                      type: object
                    type: array
                type: object
              adopt:
                description: |-
                  Never, or Owned to let the plugin take over an existing object that it asks for. That object's controller must be
                  the object being reconciled, or it must have no controller and the annotation davit.dev/adopt: PLUGIN.
                enum:
                - Never
                - Owned
                type: string
              audit:
                description: >-
                  Set to {} to keep OpenReports reports of the existing objects that the plugin's
                  hooks would refuse.
                type: object
              brake:
                description: Limits that stop a bad upgrade or a runaway. None is on by default.
                properties:
                  children:
                    description: No further child is made while the plugin has this many.
                    minimum: 0
                    type: integer
                  deletesPerMinute:
                    description: >-
                      After this many deletes within a minute, no further delete is made until the
                      brake is released.
                    minimum: 0
                    type: integer
                  upgradeDeletes:
                    description: >-
                      A new module or new settings that would delete or prune more objects than this
                      do not start.
                    minimum: 0
                    type: integer
                type: object
              caBundle:
                description: Certificates in PEM to trust, besides the system's, when fetching the module.
                type: string
              exceptions:
                description: Requests that the plugin's denials only warn about.
                items:
                  description: Requests that match every field that is set.
                  properties:
                    expires:
                      description: When the exception ends, such as 2027-03-01T00:00:00Z.
                      format: date-time
                      type: string
                    hook:
                      description: The name of the admission hook.
                      type: string
                    namespaces:
                      description: The namespaces of the objects. A Namespace counts as being in itself.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    reason:
                      description: >-
                        Why it was made. This is shown to the client, and goes into the audit log and
                        reports.
                      maxLength: 200
                      type: string
                    selector:
                      description: The labels of the object as it is to be, or as it was if it is being deleted.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            description: A condition on one label.
                            properties:
                              key:
                                description: The label's name.
                                type: string
                              operator:
                                description: How the label relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: Required for In and NotIn, and empty otherwise.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          type: object
                      type: object
                  type: object
                maxItems: 100
                type: array
              grantRequested:
                description: >-
                  Grants all that the module requests. The module must be bundled, pinned, or a
                  local file.
                type: boolean
              grants:
                description: What the plugin may do, besides what grantRequested gives it.
                properties:
                  admission:
                    description: Requests that the plugin may see, and so read and refuse.
                    items:
                      description: Requests that a plugin's hooks may see.
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and "*" is any.
                          items:
                            type: string
                          type: array
                        mutate:
                          description: Whether the plugin may also change the object.
                          type: boolean
                        operations:
                          description: The operations on them.
                          items:
                            description: The operation of an admission request.
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resources:
                          description: Resources as in a webhook rule, such as pods, pods/eviction or "*".
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - operations
                      type: object
                    type: array
                  events:
                    description: Whether it may make Kubernetes events.
                    type: boolean
                  http:
                    description: Hosts that it may send requests to.
                    items:
                      description: A host that a plugin may send requests to.
                      properties:
                        headers:
                          additionalProperties:
                            description: A header whose value comes from a Secret.
                            properties:
                              prefix:
                                description: Text to put before it, such as "Bearer ".
                                type: string
                              secret:
                                description: Where the value is.
                                properties:
                                  key:
                                    description: The key in its data.
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    type: string
                                  namespace:
                                    description: The Secret's namespace.
                                    type: string
                                required:
                                - namespace
                                - name
                                - key
                                type: object
                            required:
                            - secret
                            type: object
                          description: Headers that the host fills from Secrets. The guest never sees them.
                          type: object
                        host:
                          description: A host name, with :PORT where that is not the scheme's own.
                          type: string
                        methods:
                          description: Methods, in upper case.
                          items:
                            type: string
                          type: array
                        plainHttp:
                          description: Whether requests may go without TLS.
                          type: boolean
                      required:
                      - host
                      - methods
                      type: object
                    type: array
                  node:
                    description: What its node hooks may read and set.
                    properties:
                      controls:
                        description: The cgroup settings that it may write.
                        items:
                          description: A cgroup setting of a pod.
                          enum:
                          - cpuQuota
                          - cpuWeight
                          - memoryLimit
                          - cpuIdle
                          - memoryHigh
                          type: string
                        type: array
                      podSelector:
                        description: Narrows pod usage and controls to these pods.
                        properties:
                          matchExpressions:
                            description: Requirements that must all hold.
                            items:
                              description: A condition on one label.
                              properties:
                                key:
                                  description: The label's name.
                                  type: string
                                operator:
                                  description: How the label relates to the values.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  description: Required for In and NotIn, and empty otherwise.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that must have exactly these values.
                            type: object
                        type: object
                      statusKeys:
                        description: The extended resources that it may advertise on the node.
                        items:
                          type: string
                        type: array
                      usage:
                        description: Whether it may read the CPU and memory use of the node and its pods.
                        type: boolean
                    type: object
                  resources:
                    description: Reads and writes, by kind.
                    items:
                      description: Verbs that may be used on some kinds.
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and "*" is any.
                          items:
                            type: string
                          type: array
                        fields:
                          description: >-
                            If set, get and list cover only these fields, such as spec.nodeName, and only
                            these are cached for the plugin.
                          items:
                            type: string
                          type: array
                        kinds:
                          description: Kinds, such as Deployment. "*" is any kind but Secret.
                          items:
                            type: string
                          type: array
                        names:
                          description: If set, the rule covers only objects with these names, and no list.
                          items:
                            type: string
                          type: array
                        namespaces:
                          description: If set, the rule covers only these namespaces, and no cluster-scoped object.
                          items:
                            type: string
                          type: array
                        plurals:
                          description: The resource names for RBAC, where they are not the kinds' usual plurals.
                          items:
                            type: string
                          type: array
                        subresource:
                          description: If set, the rule covers only this subresource.
                          enum:
                          - status
                          - eviction
                          - scale
                          type: string
                        verbs:
                          description: What may be done with them.
                          items:
                            description: What is done with an object.
                            enum:
                            - get
                            - list
                            - create
                            - patch
                            - delete
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - kinds
                      - verbs
                      type: object
                    type: array
                type: object
              includeKubeSystem:
                description: Lets the plugin's hooks and writes reach kube-system.
                type: boolean
              limits:
                description: What one call may use.
                properties:
                  memory:
                    description: Guest memory, such as 64Mi.
                    type: string
                  timeout:
                    description: The time for one call, such as 2s.
                    type: string
                type: object
              mode:
                default: Enforce
                description: >-
                  Enforce, or Monitor to evaluate everything while denying, patching and writing
                  nothing.
                enum:
                - Enforce
                - Monitor
                type: string
              module:
                description: |-
                  Where the module is: `bundled:NAME`, `oci://REGISTRY/REPOSITORY:TAG`, `https://URL` or `file:///PATH`. `registry://` is
                  another spelling of `oci://`.
                maxLength: 2048
                pattern: ^(bundled:|oci://|registry://|https?://|file://).+
                type: string
              namespaceSelector:
                description: Bounds the plugin's keys, reads, writes and hooks to these namespaces.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's name.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: Required for In and NotIn, and empty otherwise.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
              paused:
                description: >-
                  Stops the plugin's reconcilers and node hooks, and leaves what they made as it
                  is. Admission goes on.
                type: boolean
              pullSecrets:
                description: >-
                  Secrets of type kubernetes.io/dockerconfigjson in the host's namespace, for
                  pulling the module.
                items:
                  description: A Secret with a registry's credentials.
                  properties:
                    name:
                      description: The Secret's name.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              record:
                description: Keeps the latest failed, denied or selected calls in memory, for `davit replay`.
                properties:
                  denied:
                    description: Keeps calls that deny a request.
                    type: boolean
                  failed:
                    description: Keeps calls that fail.
                    type: boolean
                  keep:
                    description: How many of the latest each replica keeps.
                    maximum: 100
                    minimum: 1
                    type: integer
                  selected:
                    description: Keeps the calls that match any of these, however they end.
                    items:
                      description: Calls that match every field that is set.
                      properties:
                        hook:
                          description: The hook's name.
                          type: string
                        name:
                          description: The name of the object, the key or the node.
                          type: string
                        namespace:
                          description: The namespace of the request or the key.
                          type: string
                      type: object
                    type: array
                type: object
              settings:
                description: The plugin's own settings, checked against the schema in its manifest.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sha256:
                description: The SHA-256 of the module's bytes, in hex. Any other bytes are refused.
                maxLength: 71
                pattern: ^(sha256:)?[0-9a-f]{64}$
                type: string
            required:
            - module
            type: object
            x-kubernetes-validations:
            - message: "grantRequested needs a module that cannot change: set sha256, or list the grants"
              rule: "!has(self.grantRequested) || !self.grantRequested || has(self.sha256) || self.module.startsWith('bundled:') || self.module.startsWith('file://') || (self.module.matches('^(oci|registry)://') && self.module.contains('@sha256:'))"
          status:
            default:
              observedGeneration: -1
            description: What is really running, and why it differs from the spec if it does.
            properties:
              audit:
                description: What the audit has found.
                properties:
                  observedGeneration:
                    description: The latest generation of the spec under which every object has been checked.
                    format: int64
                    type: integer
                  summary:
                    description: The sum of the reports' summaries.
                    properties:
                      error:
                        description: Calls that failed.
                        format: int64
                        type: integer
                      fail:
                        description: Denials.
                        format: int64
                        type: integer
                      skip:
                        description: Denials that an exception covers.
                        format: int64
                        type: integer
                    type: object
                type: object
              brake:
                description: What the brakes remember.
                properties:
                  hold:
                    description: The brake that holds the plugin's deletes.
                    properties:
                      cause:
                        description: Why it tripped.
                        type: string
                      revision:
                        description: >-
                          A digest of the module, settings and brakes under which it tripped. It ends
                          when one of them changes.
                        type: string
                    type: object
                  passed:
                    description: A digest of the latest module and settings that upgradeDeletes has let through.
                    type: string
                type: object
              conditions:
                description: Ready, Reconciling, Stalled and Degraded.
                items:
                  description: One aspect of a Plugin's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: The cause, and how to mend it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or Degraded.
                      type: string
                  type: object
                type: array
              finalizedKinds:
                description: >-
                  The kinds on which the host has put this plugin's finalizers, as "APIVERSION
                  KIND".
                items:
                  type: string
                type: array
              missingPermissions:
                description: What the module requests and was not granted.
                items:
                  type: string
                type: array
              monitor:
                description: What the plugin would have done, in Monitor mode.
                properties:
                  denials:
                    description: Requests that would have been denied.
                    format: int64
                    type: integer
                  failures:
                    description: Calls that failed.
                    format: int64
                    type: integer
                  patches:
                    description: Requests that would have been patched.
                    format: int64
                    type: integer
                  recent:
                    description: The latest few, oldest first.
                    items:
                      type: string
                    type: array
                  writes:
                    description: Writes that would have been made.
                    format: int64
                    type: integer
                type: object
              notices:
                description: What the operator should know, such as a kind that is being waited for.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that the conditions are about.
                format: int64
                type: integer
              resolved:
                description: >-
                  What the spec's module was resolved to. A tag is resolved once, so every
                  replica runs the same bytes.
                properties:
                  module:
                    description: The module as the spec named it.
                    type: string
                  reference:
                    description: "Where these very bytes are: for a registry, by manifest digest."
                    type: string
                  sha256:
                    description: The SHA-256 of the module's bytes, in hex.
                    type: string
                type: object
              serving:
                description: The last good version, which serves until another is ready on every replica.
                properties:
                  admission:
                    description: The requests that the Plugin gave it.
                    properties:
                      failurePolicy:
                        description: "Fail or Ignore: what becomes of a request when the hook fails or cannot be reached."
                        enum:
                        - Fail
                        - Ignore
                        type: string
                      matchConditions:
                        description: CEL expressions that must all hold for the hook to get a request.
                        items:
                          description: A CEL expression that must hold for the API server to ask the hook.
                          properties:
                            expression:
                              description: The expression.
                              type: string
                            name:
                              description: What the API server calls it in errors.
                              type: string
                          required:
                          - name
                          - expression
                          type: object
                        type: array
                      mutating:
                        description: Whether the hook may change the object.
                        type: boolean
                      namespaceSelector:
                        description: >-
                          The hook gets only requests in namespaces with these labels. Its reads are not
                          bound by this.
                        properties:
                          matchExpressions:
                            description: Requirements that must all hold.
                            items:
                              description: A condition on one label.
                              properties:
                                key:
                                  description: The label's name.
                                  type: string
                                operator:
                                  description: How the label relates to the values.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  description: Required for In and NotIn, and empty otherwise.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that must have exactly these values.
                            type: object
                        type: object
                      objectSelector:
                        description: The hook gets only objects with these labels.
                        properties:
                          matchExpressions:
                            description: Requirements that must all hold.
                            items:
                              description: A condition on one label.
                              properties:
                                key:
                                  description: The label's name.
                                  type: string
                                operator:
                                  description: How the label relates to the values.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  description: Required for In and NotIn, and empty otherwise.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that must have exactly these values.
                            type: object
                        type: object
                      rules:
                        description: The requests that the hook is for, as in a webhook.
                        items:
                          description: The requests that an admission hook is for.
                          properties:
                            apiGroups:
                              description: API groups; "" is the core group and "*" is any.
                              items:
                                type: string
                              type: array
                            apiVersions:
                              description: API versions. By default, any.
                              items:
                                type: string
                              type: array
                            operations:
                              description: The operations on them.
                              items:
                                description: The operation of an admission request.
                                enum:
                                - CREATE
                                - UPDATE
                                - DELETE
                                - CONNECT
                                - "*"
                                type: string
                              type: array
                            resources:
                              description: Resources, such as pods, pods/eviction or "*".
                              items:
                                type: string
                              type: array
                            scope:
                              description: Whether a rule is for namespaced resources, cluster-scoped ones, or both.
                              enum:
                              - "*"
                              - Cluster
                              - Namespaced
                              type: string
                          required:
                          - apiGroups
                          - resources
                          - operations
                          type: object
                        type: array
                    type: object
                  caBundle:
                    description: The certificates that were trusted when it was fetched.
                    type: string
                  grantRequested:
                    description: Whether grantRequested was set for this very module.
                    type: boolean
                  limits:
                    description: The limits that it runs with.
                    properties:
                      memory:
                        description: Guest memory, such as 64Mi.
                        type: string
                      timeout:
                        description: The time for one call, such as 2s.
                        type: string
                    type: object
                  module:
                    description: The module as the spec named it.
                    type: string
                  nodeHooks:
                    description: Whether the module has node hooks. Agents load no other.
                    type: boolean
                  pullSecrets:
                    description: The pull secrets that it was fetched with.
                    items:
                      description: A Secret with a registry's credentials.
                      properties:
                        name:
                          description: The Secret's name.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  reference:
                    description: "Where these very bytes are: for a registry, by manifest digest."
                    type: string
                  settings:
                    description: >-
                      The settings that it runs with, or their digest where they are too large to
                      stand here.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sha256:
                    description: The SHA-256 of the module's bytes, in hex.
                    type: string
                  version:
                    description: The version in the module's manifest.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: witnesses.davit.dev
spec:
  group: davit.dev
  names:
    kind: Witness
    listKind: WitnessList
    plural: witnesses
    singular: witness
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Shows the Davit host whether its owner was deleted with its dependents or
          without. The host makes and removes these itself.
        type: object
    served: true
    storage: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: davit
      app.kubernetes.io/component: host
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
---
apiVersion: v1
kind: Secret
metadata:
  name: davit-conversion-tls
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
---
apiVersion: v1
kind: Secret
metadata:
  name: davit-tls
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
---
# The sum of the plugins' ClusterRoles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {davit.dev/aggregate-to-host: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-host
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
rules:
  - apiGroups: [davit.dev]
    resources: [plugins]
    verbs: [get, list, watch]
  - apiGroups: [davit.dev]
    resources: [plugins/status]
    verbs: [patch]
  - apiGroups: [davit.dev]
    resources: [witnesses]
    verbs: [get, create, patch, delete]
  # These are no plugin's, since the reports are deleted after its audit, and that part of its role, have gone.
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # The host deletes none of the next three, but setting an object's owner can take the right to delete it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [davit]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [plugins.davit.dev]
    verbs: [get, patch, delete]
  # Helm installs CRDs only with a release's first install. A server-side apply names what it creates, so this right
  # creates no other CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [witnesses.davit.dev]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [davit]
    verbs: [get]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-host
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-host}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
rules:
  # It makes these if they are missing.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [davit]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [davit-tls, davit-conversion-tls]
    verbs: [create, patch]
  # Its certificates, and the pull secrets that Plugins name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: davit-system}
---
apiVersion: v1
kind: Service
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
spec:
  selector:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
# The same port under the name that CRDs hold. Its certificate never changes, since the host writes no CRD.
apiVersion: v1
kind: Service
metadata:
  name: davit-conversion
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
spec:
  selector:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
spec:
  replicas: 2
  # A replica is replaced only by one that serves all that it served.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: davit
      app.kubernetes.io/component: host
  template:
    metadata:
      labels:
        app.kubernetes.io/component: host
        app.kubernetes.io/name: davit
    spec:
      serviceAccountName: davit
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kosmos.io/node
                operator: NotIn
                values:
                - "true"
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: host
                  app.kubernetes.io/name: davit
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
        - name: davit
          image: "localhost/davit:0.1.1"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - run
            - --namespace=davit-system
            - --listen=0.0.0.0:8443
            - --admin=0.0.0.0:8080
            - --cache-dir=/var/cache/davit
            - --log-level=info
            - --log-format=text
            - --keep-plugins=false
            - --namespace-owns-webhooks=true
            - --tls-lifetime=7776000s
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests:
              cpu: 100m
              memory: 160Mi
          volumeMounts:
            - {name: cache, mountPath: /var/cache/davit}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: davit
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
  annotations:
    admissions.enforcer/disabled: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: davit
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host
  annotations:
    admissions.enforcer/disabled: "true"
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: davit
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/component: host

apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  controller: &controller system:serviceaccount:kube-system:node-controller
  unreachable: &unreachable {key: node.kubernetes.io/unreachable, effect: NoExecute, timeAdded: "2029-12-31T23:00:05Z"}
  ready: &ready {conditions: [{type: Ready, status: "True", lastTransitionTime: "2029-12-31T23:59:59Z"}]}
  node: &node
    apiVersion: v1
    kind: Node
    metadata: {name: leaf, labels: {kosmos.io/node: "true"}, creationTimestamp: "2029-01-01T00:00:00Z"}
    spec: {taints: [*unreachable]}
    status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2029-12-31T23:00:00Z"}]}
  pod: &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: shop}
    spec: {nodeName: leaf}
    status: {phase: Running}
  delete: &delete {oldObject: *pod, user: *controller}
  evict: &evict
    hook: evictions
    user: *controller
    subResource: eviction
    object: {apiVersion: policy/v1, kind: Eviction, metadata: {name: web, namespace: shop}}
    request: {resource: {group: "", version: v1, resource: pods}}
given:
  objects: [*node]
cases:
  - name: denies the delete, naming the pod, the node and the way out
    admit: *delete
    expect:
      allowed: false
      code: 403
      message: >-
        pod shop/web is held while its node leaf is not ready. To release the pod, annotate it with
        eviction-guard.davit.dev/skip=true. If the node is really dead, run: kubectl taint node leaf
        node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
  - name: holds when Ready is False
    given: {objects: [{<<: *node, spec: {}, status: {conditions: [{type: Ready, status: "False"}]}}]}
    admit: *delete
    expect: {allowed: false}
  - name: holds when Ready is absent
    given: {objects: [{<<: *node, spec: {}, status: {}}]}
    admit: *delete
    expect: {allowed: false}
  - name: holds while a Ready node still has the taint
    given: {objects: [{<<: *node, status: *ready}]}
    admit: *delete
    expect: {allowed: false}
  - name: allows on a healthy node
    given: {objects: [{<<: *node, spec: {}, status: *ready}]}
    admit: *delete
    expect: {allowed: true}
  - name: allows another caller
    admit: {<<: *delete, user: alice}
    expect: {allowed: true}
  - name: holds the callers in the settings
    given: {settings: {users: [alice]}}
    admit: {<<: *delete, user: alice}
    expect: {allowed: false}
  - name: allows on another node
    given: {objects: [{<<: *node, metadata: {name: leaf}}]}
    admit: *delete
    expect: {allowed: true}
  - name: guards the nodes of a plain map of labels
    given:
      settings: {nodeSelector: {type: virtual-kubelet}}
      objects: [{<<: *node, metadata: {name: leaf, labels: {type: virtual-kubelet}}}]
    admit: *delete
    expect: {allowed: false}
  - name: allows on a node that is gone
    admit: {<<: *delete, oldObject: {<<: *pod, spec: {nodeName: gone}}}
    expect: {allowed: true}
  - name: allows an unbound pod
    admit: {<<: *delete, oldObject: {<<: *pod, spec: {}}}
    expect: {allowed: true}
  - name: allows a finished pod
    admit: {<<: *delete, oldObject: {<<: *pod, status: {phase: Failed}}}
    expect: {allowed: true}
  - name: allows a terminating pod
    admit:
      <<: *delete
      oldObject: {<<: *pod, metadata: {name: web, namespace: shop, deletionTimestamp: "2030-01-01T00:00:00Z"}}
    expect: {allowed: true}
  - name: allows a pod that opts out
    admit:
      <<: *delete
      oldObject: {<<: *pod, metadata: {name: web, namespace: shop, annotations: {eviction-guard.davit.dev/skip: "true"}}}
    expect: {allowed: true}
  - name: allows on a node that is out of service
    given:
      objects: [{<<: *node, spec: {taints: [*unreachable, {key: node.kubernetes.io/out-of-service, effect: NoSchedule}]}}]
    admit: *delete
    expect: {allowed: true}
  - name: allows under another NoExecute taint, unless the pod still tolerates it
    given:
      objects:
        - {<<: *node, spec: {taints: [*unreachable, {key: repair, effect: NoExecute, timeAdded: "2029-12-31T23:59:00Z"}]}}
    admit: *delete
    expect: {allowed: true}
    then:
      - admit:
          <<: *delete
          oldObject: {<<: *pod, spec: {nodeName: leaf, tolerations: [{key: repair, operator: Exists, tolerationSeconds: 90}]}}
        expect: {allowed: false}
      - advance: 30s
        expect: {allowed: true}
  - name: allows past the maximum
    given: {settings: {maxHoldSeconds: 3601}}
    admit: *delete
    expect: {allowed: false, message: "until 2030-01-01T00:00:01Z at the latest"}
    then:
      - advance: 1s
        expect: {allowed: true}
  - name: answers an eviction with 429 when asked to
    given: {settings: {guardEvictionApi: true}, objects: [*pod]}
    admit: *evict
    expect: {allowed: false, code: 429}
    then:
      - admit: {<<: *evict, user: alice}
        expect: {allowed: true}
  - name: narrows the webhook to the users and the guarded nodes
    given: {objects: [{<<: *node, metadata: {name: ordinary}}]}
    configure: {}
    expect:
      configured:
        admission:
          evictions: {enabled: false}
          deletes:
            matchConditions:
              - expression: request.userInfo.username in ["system:serviceaccount:kube-system:node-controller"]
              - name: active-pods
              - expression: oldObject.spec.?nodeName.orValue('') in ["leaf"]
  - name: refuses a label value that is not a string
    given: {settings: {nodeSelector: {kosmos.io/node: true}}}
    configure: {}
    expect: {error: nodeSelector must be a label selector or a map of labels}

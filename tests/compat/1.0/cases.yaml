# What module.wasm did when contract 1.0 was released. Never change this file to make a test pass.
apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  reviewed: &reviewed {name: a, namespace: shop, labels: {example.com/hook: review}}
  parent: &parent
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: parent, namespace: shop, labels: {example.com/hook: effects}}
    data: {value: one}
cases:
  - name: configures its hooks
    configure: {}
    expect:
      configured: {node: {limits: {intervalSeconds: 5}}, notice: contract-1-0 says hello}

  - name: refuses bad settings
    given: {settings: {greeting: ""}}
    configure: {}
    expect: {error: the greeting is empty}

  - name: allows, warns and patches
    admit:
      oldObject: {apiVersion: v1, kind: ConfigMap, metadata: *reviewed, data: {value: old}}
      object: {apiVersion: v1, kind: ConfigMap, metadata: *reviewed, data: {value: new}}
    expect:
      allowed: true
      warnings: ['review saw UPDATE, from "old"']
      object: {data: {value: new, greeting: hello}}

  - name: denies
    admit:
      object: {apiVersion: v1, kind: ConfigMap, metadata: *reviewed, data: {deny: "yes"}}
    expect: {allowed: false, code: 422, message: asked to be denied}

  - name: reads, and has every effect
    given:
      objects: [*parent, {apiVersion: v1, kind: ConfigMap, metadata: {name: doomed, namespace: shop}}]
    reconcile: {hook: effects}
    expect:
      objects:
        - kind: ConfigMap
          metadata: {name: owned, ownerReferences: [{name: parent}]}
          data: {got: one, missing: "null", listed: parent, plural: configmaps, allowed: true false}
        - {kind: ConfigMap, metadata: {name: applied}, data: {by: apply}}
        - {kind: ConfigMap, metadata: {name: created}, data: {by: create}}
        - {kind: ConfigMap, metadata: {name: parent}, data: {by: patch}}
      absent: [{name: doomed}]
      events: [{reason: Frozen, message: done}]
      requeueAfter: 1h
      state: called
      metrics: {maps: 1}
      logs: ['at 1893456000000, state "", failed with null', state "called"]

  - name: learns what failed
    given:
      objects: [*parent]
      refuse: [{name: applied, code: 429}]
    reconcile: {hook: effects, rounds: 2}
    expect:
      logs: [failed with 429]
      metrics: {"calls{hook=effects}": 2}

  - name: sends a request
    given:
      objects:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: a, namespace: shop, labels: {example.com/hook: fetch}}
          data: {request: '{"method": "POST", "url": "https://vendor.example/a", "headers": {"x-a": "b"}}', body: ping}
      http: [{method: POST, url: "https://vendor.example/a", status: 201, body: pong}]
    reconcile: {hook: fetch}
    expect:
      requests: [{method: POST, url: "https://vendor.example/a", body: ping}]
      logs: ['"body":"pong"', '"status":201']

  - name: measures and limits a node
    given:
      objects:
        - {apiVersion: v1, kind: Node, metadata: {name: n1}}
        - apiVersion: v1
          kind: Pod
          metadata: {name: batch, namespace: shop}
          spec: {nodeName: n1, containers: [{name: main}]}
    node:
      usage: {cpuMillicores: 3500}
      pods:
        uid-batch: {containers: {main: {cpuMillicores: 1200, memoryWorkingSetBytes: 67108864}}}
    expect:
      logs: [on n1]
      nodeStatus: {resources: {example.com/cpu: "3"}}
      limits:
        - {pod: uid-batch, container: main, cpuQuotaMillicores: 1200, cpuWeightMillicores: 100, memoryLimitBytes: 67108864}

apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  metadata: &metadata {name: scratch, namespace: shop, creationTimestamp: "2030-01-01T00:00:00Z"}
  hour: &hour {<<: *metadata, annotations: {ttl-janitor.examples.davit.dev/expires: 1h}}
cases:
  - name: deletes an object when its lifetime is over, and not before
    given: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: *hour}]}
    reconcile: {}
    expect: {plan: [], requeueAfter: 1h}
    then:
      - advance: 3599s
        restart: true
        expect: {plan: [], requeueAfter: 1s}
      - advance: 1s
        expect: {absent: [{kind: ConfigMap}]}
  - name: takes a time with an offset
    given:
      objects:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {<<: *metadata, annotations: {ttl-janitor.examples.davit.dev/expires: "2030-01-01T02:30:00+02:00"}}
    reconcile: {}
    expect: {plan: [], requeueAfter: 30m}
  - name: keeps an object whose annotation it cannot read, and says so
    given:
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {<<: *metadata, annotations: {ttl-janitor.examples.davit.dev/expires: "60"}}}
    reconcile: {}
    expect: {events: [{reason: BadExpiry}], objects: [{kind: ConfigMap, metadata: {name: scratch}}]}
  - name: looks after only the kinds in the settings
    given:
      time: "2030-01-02T00:00:00Z"
      settings: {kinds: [{apiVersion: v1, kind: Service}]}
      extraGrants: {resources: [{apiGroups: [""], kinds: [Service], verbs: [get, list, delete]}]}
      objects: [{apiVersion: v1, kind: Service, metadata: *hour}, {apiVersion: v1, kind: ConfigMap, metadata: *hour}]
    reconcile: {}
    expect: {absent: [{kind: Service}], objects: [{kind: ConfigMap, metadata: {name: scratch}}]}
  - name: does not start for a kind that was not granted
    given: {settings: {kinds: [{apiVersion: v1, kind: Service}]}}
    configure: {}
    expect: {error: Service}

apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  map: &map {apiVersion: v1, kind: ConfigMap}
  describe: &describe {<<: *map, metadata: {name: describe, namespace: shop}}
  pod: &pod {apiVersion: v1, kind: Pod}
  text: &text 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  row: &row [*text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text, *text]
  page: &page [*row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row, *row]
cases:
  - name: silence allows
    admit: {object: {<<: *map, metadata: {name: quiet, namespace: shop}}}
    expect: {allowed: true, warnings: [], patch: []}

  - name: the request and the named fields of both objects arrive, in any script
    given: {pluginName: installed-as}
    admit:
      object: {<<: *describe, data: {colour: "grün 緑 🌿", hidden: x}}
      oldObject: {<<: *describe, data: {colour: red, hidden: x}}
      user: ada
      groups: [admins, staff]
      dryRun: true
      request: {uid: request-1}
    expect:
      warnings:
        - installed-as plain
        - request-1 UPDATE ConfigMap configmaps shop ada admins+staff dry
        - "new colour=grün 緑 🌿"
        - old colour=red

  - name: a deletion has only the old object
    admit: {oldObject: {<<: *describe, data: {colour: red}}}
    expect: {warnings: [conformance plain, {$contains: DELETE}, new none, old colour=red]}

  - name: a denial is 403 by default
    admit: {object: {<<: *map, metadata: {name: deny, namespace: shop}}}
    expect: {allowed: false, code: 403, message: not today}

  - name: a denial can have its own code
    admit: {object: {<<: *map, metadata: {name: throttle, namespace: shop}}}
    expect: {allowed: false, code: 429, message: later}

  - name: a denial can be taken back
    admit: {object: {<<: *map, metadata: {name: relent, namespace: shop}}}
    expect: {allowed: true}

  - name: an error carries its message
    admit: {object: {<<: *map, metadata: {name: fail, namespace: shop}}}
    expect: {error: cannot decide}

  - name: a crash fails the call and says why
    admit: {object: {<<: *map, metadata: {name: crash, namespace: shop}}}
    expect: {error: broken on purpose}

  - name: a hook with no function fails rather than allows
    admit: {object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}}
    expect: {error: unwritten}

  - name: nothing lasts from one call to the next
    admit: {object: {<<: *map, metadata: {name: count, namespace: shop}}}
    expect: {warnings: [call 1]}
    then:
      - expect: {warnings: [call 1]}

  - name: large answers arrive whole, again and again
    given: {limits: {timeout: 30s}}
    admit:
      object:
        <<: *map
        metadata: {name: large, namespace: shop}
        pages: [*page, *page, *page, *page, *page, *page, *page, *page]
    expect: {warnings: [6553600 characters]}

  - name: a mutation keeps what the guest does not know
    admit:
      object:
        <<: *pod
        metadata: {name: mutate, namespace: shop, annotations: {drop: me, keep: me}}
        spec:
          future: 9007199254740993
          containers: [{name: main, image: old, unheardOf: true}]
    expect:
      object:
        metadata:
          labels: {$exactly: {conformance.example/a~b: seen}}
          annotations: {$exactly: {keep: me}}
        spec:
          $exactly:
            future: 9007199254740993
            containers: [{name: main, image: new, unheardOf: true}, {name: sidecar, image: helper}]

  - name: a mutation of a deletion does nothing
    admit: {oldObject: {<<: *pod, metadata: {name: mutate, namespace: shop}}}
    expect: {allowed: true, patch: []}

  - name: patches add up
    admit: {object: {<<: *pod, metadata: {name: patch, namespace: shop}, spec: {hostPID: true}}}
    expect:
      object: {spec: {$exactly: {priority: 0}}}

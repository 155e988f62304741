//! The status, the events and the metrics say what is wrong.

use davit_tests::puppet::{self, scripted};
use davit_tests::{Cluster, ClusterOptions, Host, Run, Value, davit, eventually, eventually_eq, free_port, json};

use crate::{await_reason, conditions, plugins};

fn ready(host: &Host, plugin: &str) -> f64 {
    host.metric("davit_plugin_ready", &[&format!("plugin=\"{plugin}\"")])
}

fn message(condition: &Value) -> &str {
    condition["message"].as_str().unwrap_or_default()
}

#[test]
fn a_failing_key_shows_on_its_object_and_on_the_plugin_until_it_mends() {
    let cluster = Cluster::start();
    let host = Host::watching(&cluster).start();
    let plugins = plugins(&cluster);
    let maps = cluster.objects("v1/ConfigMap", "default");
    let child = |name: &str, value: &str| {
        let metadata = json!({"namespace": "default", "name": name});
        json!([["effects.own", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": {"k": value}}]])
    };
    plugins.create(puppet::reconciling("p", "work", &["ConfigMap"], json!({})));
    maps.create(scripted("p", "changes", child("frozen", "first")));
    eventually("the child is made", || maps.exists("frozen"));
    assert_eq!(conditions(&await_reason(&plugins, "p", "Serving")), ["Ready"]);

    maps.apply(scripted("p", "changes", child("frozen", "second")));
    maps.create(json!({"metadata": {"name": "theirs"}}));
    maps.create(scripted("p", "collides", child("theirs", "mine")));
    let degraded = || plugins.condition("p", "Degraded");
    eventually("the Plugin counts both", || message(&degraded()).starts_with("2 keys keep failing"));
    assert_eq!([&degraded()["status"], &degraded()["reason"]], ["True", "ReconcileFailed"]);
    eventually_eq("so does the metric", || host.metric("davit_failing_keys", &[]), 2.0);
    let status = davit().args(["status", "--admin", &host.admin_address()]).succeeds();
    for (key, cause) in [("changes", "immutable"), ("collides", "this key did not make it")] {
        let described = cluster.tool("kubectl").args(["describe", "configmap", key]).succeeds();
        assert!(
            described.lines().any(|line| line.contains("Warning  ReconcileFailed") && line.contains(cause)),
            "{described}"
        );
        assert!(status.contains(&format!("default/{key} (hook work")) && status.contains(cause), "{status}");
    }

    maps.delete("frozen");
    maps.delete("collides");
    eventually_eq("the condition is cleared", || degraded()["status"].clone(), "False");
    eventually_eq("so is the metric", || host.metric("davit_failing_keys", &[]), 0.0);
}

fn widgets(conversion: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version("v1"), version("v2")], "conversion": conversion}})
}

#[test]
fn a_watch_that_stops_working_shows_in_the_status_the_metric_and_the_log() {
    let cluster = Cluster::start();
    cluster.apply(widgets(json!({"strategy": "None"})));
    let host = Host::watching(&cluster).start();
    let plugins = plugins(&cluster);
    let hooks =
        json!({"reconcile": {"work": {"enabled": true, "for": [{"apiVersion": "example.com/v2", "kind": "Widget"}]}}});
    let grants = json!({"resources": [{"apiGroups": ["example.com"], "kinds": ["Widget"], "verbs": ["get", "list"]}]});
    plugins.create(puppet::plugin("p", json!({"settings": {"hooks": hooks}, "grants": grants})));
    cluster.objects("example.com/v1/Widget", "default").create(json!({"metadata": {"name": "w"}}));
    let await_state = |reason: &str, gauge: f64| {
        let status = await_reason(&plugins, "p", reason);
        eventually_eq("the metric agrees", || ready(&host, "p"), gauge);
        message(&status["conditions"][0]).to_owned()
    };
    await_state("Serving", 1.0);

    let dead = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())}});
    cluster.apply(widgets(json!({"strategy": "Webhook", "webhook": dead})));
    let names_the_cause = || {
        let said = await_state("WatchFailed", 0.0);
        if said.contains("Widget") && said.contains("conversion") { Ok(()) } else { Err(said) }
    };
    // Kubernetes 1.30 leaves the watch unanswered for its whole term, so there the cause follows the failure.
    if cluster.is_at_least(31) {
        names_the_cause().unwrap();
    } else {
        eventually("the cause is named", names_the_cause);
    }
    host.await_log("conversion");
    cluster.apply(widgets(json!({"strategy": "None"})));
    await_state("Serving", 1.0);

    let others = json!({"apiGroups": ["", "davit.dev", "coordination.k8s.io", "admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]});
    let rbac = "rbac.authorization.k8s.io";
    cluster.apply(json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": "narrow"}, "rules": [others]}));
    let bindings = cluster.objects(&format!("{rbac}/v1/ClusterRoleBinding"), "");
    let role = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": "narrow"});
    bindings.create(
        json!({"metadata": {"name": "narrow"}, "roleRef": role, "subjects": [{"kind": "User", "name": "davit"}]}),
    );
    bindings.delete("test-host");
    let said = await_state("WatchFailed", 0.0);
    assert!(said.contains("forbidden"), "{said}");
}

#[test]
fn a_plugin_with_800_kb_of_settings_is_ready_and_comes_to_rest() {
    let cluster = Cluster::start();
    let mut host = Host::watching(&cluster).start();
    let plugins = plugins(&cluster);
    let script = json!([["null", "x".repeat(800_000)], ["verdict.warn", "large"]]);
    plugins.create(puppet::admitting("large", json!({"settings": {"script": script}})));
    await_reason(&plugins, "large", "Serving");
    eventually("the status says what it lacks", || {
        plugins.field("large", "/status/notices").to_string().contains("too large")
    });
    cluster.await_host_at_rest();

    plugins.patch("large", json!({"spec": {"module": "bundled:absent"}}));
    await_reason(&plugins, "large", "ModuleNotFound");
    host.terminate();
    host.restart();
    assert_eq!(
        puppet::play(&host, "large/check", json!([]))["warnings"][0].as_str().map(|said| said.contains("large")),
        Some(true)
    );
}

#[test]
fn a_plugin_that_this_version_cannot_read_keeps_its_hooks() {
    let cluster = Cluster::start();
    let mut host = Host::watching(&cluster).start();
    let plugins = plugins(&cluster);
    let maps = cluster.objects("v1/ConfigMap", "default");
    let is_refused = || !maps.request("POST", "?dryRun=All", Some(&scripted("p", "probe", json!([])))).is_success();
    let hooks = json!({"admission": {"check": {"failurePolicy": "Fail"}}});
    plugins
        .create(puppet::admitting("p", json!({"settings": {"hooks": hooks, "script": [["verdict.deny", 403, "no"]]}})));
    let good = await_reason(&plugins, "p", "Serving")["serving"].clone();
    eventually("the hook is called", is_refused);

    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/fromTheFuture";
    let definitions = cluster.objects("apiextensions.k8s.io/v1/CustomResourceDefinition", "");
    definitions.patch("plugins.davit.dev", json!([{"op": "add", "path": field, "value": {"type": "boolean"}}]));
    // For a few seconds the API server's open watches go on pruning by the old schema.
    eventually("the host is shown the field", || {
        let touch = json!({"touched": fastrand::u32(..).to_string()});
        plugins.patch("p", json!({"metadata": {"annotations": touch}, "spec": {"fromTheFuture": true}}));
        host.log().contains("cannot read this Plugin")
    });
    let status = await_reason(&plugins, "p", "Unreadable");
    assert!(message(&status["conditions"][0]).contains("fromTheFuture"), "{status}");
    assert_eq!(puppet::play(&host, "p/check", json!([]))["status"]["code"], 403, "what served goes on serving");

    host.restart();
    eventually("the new process has taken over", || {
        !plugins.condition("p", "Ready").to_string().contains("still serves")
    });
    let status = await_reason(&plugins, "p", "Unreadable");
    assert_eq!((conditions(&status), &status["serving"], ready(&host, "p")), (vec!["Stalled"], &good, 0.0));
    cluster.await_host_at_rest();
    assert!(is_refused(), "a request went unchecked");

    plugins.patch("p", json!({"spec": {"fromTheFuture": null}}));
    await_reason(&plugins, "p", "Serving");
}

#[test]
fn a_warning_that_has_expired_is_made_again_while_its_cause_lasts() {
    let api_server_flags = vec!["--event-ttl=2s".to_owned()];
    let cluster = Cluster::start_with(ClusterOptions { api_server_flags, ..ClusterOptions::default() });
    let _host = Host::on(&cluster).plugin(puppet::reconciling("p", "work", &[], json!({}))).start();
    let regarding = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "key"});
    let warning = json!({"regarding": regarding, "type": "Warning", "reason": "Lasting", "message": "still so"});
    cluster.create(scripted("p", "key", json!([["effects.event", warning]])));
    eventually("it is made twice", || {
        cluster.host_writes().iter().filter(|write| write.resource == "events" && write.code == 201).count() >= 2
    });
}

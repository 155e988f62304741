//! Monitor mode and `davit status`, on a real control plane.

use davit_tests::{Cluster, Host, Objects, Run, Value, eventually, eventually_eq, json};

use crate::{asking, assert_holds, order, witness_plugin};

fn is_denied(maps: &Objects) -> bool {
    let probe = order("judge", "probe", &json!({"do": "deny"}));
    maps.request("POST", "?dryRun=All", Some(&probe)).message().contains("not today")
}

/// The host's writes, less those that keep its own registration and status.
fn plugin_writes(cluster: &Cluster) -> Vec<String> {
    let is_own = |resource: &str| resource == "plugins/status" || resource.ends_with("webhookconfigurations");
    let writes = cluster.host_writes().into_iter().filter(|write| !is_own(&write.resource));
    writes.map(|write| format!("{} {}", write.verb, write.uri)).collect()
}

#[test]
fn monitor_mode_shows_everything_changes_nothing_and_switches_both_ways() {
    let cluster = Cluster::start();
    let shop = cluster.namespace("shop");
    let (maps, plugins) = (cluster.objects("v1/ConfigMap", &shop), || cluster.objects("davit.dev/v1alpha1/Plugin", ""));
    let host = Host::watching(&cluster).start();
    cluster.apply(witness_plugin(&json!({"mode": "Monitor", "limits": {"timeout": "20s"}})));
    let create = |action: &str, flags: &[&str]| {
        let object = order("judge", action, &json!({"do": action})).to_string();
        let created =
            cluster.tool("kubectl").args(["create", "-n", &shop, "-f", "-"]).args(flags).input(&object).finish();
        assert_eq!(created.code, Some(0), "{created:?}");
        created.stderr
    };
    eventually("the hook is called", || create("deny", &["--dry-run=server"]).contains("Monitor mode"));

    assert_holds(&create("deny", &[]), &["would deny CREATE of ConfigMap shop/deny: not today"]);
    assert_holds(&create("label", &[]), &["would patch", "/metadata/labels/seen"]);
    assert_holds(&create("crash", &[]), &["would fail", "0 peers"]);
    assert_eq!(maps.field("label", "/metadata/labels/seen"), Value::Null);
    maps.create(order("work", "parent", &json!({"do": "copy", "children": "x", "text": "one"})));
    let summary = eventually("the status has the write", || {
        Some(plugins().field("witness", "/status/monitor")).filter(|summary| summary["writes"].as_u64() >= Some(2))
    });
    assert_eq!((&summary["patches"], &summary["failures"]), (&json!(1), &json!(1)));
    assert_holds(&summary["recent"].to_string(), &["would deny", "would create ConfigMap shop/parent-x"]);
    assert_holds(&host.log(), &["would create ConfigMap shop/parent-x"]);
    assert!(host.metric("davit_calls_total", &["mode=\"Monitor\"", "outcome=\"denied\""]) >= 2.0);
    assert!(host.metric("davit_writes_total", &["verb=\"create\"", "result=\"monitored\""]) >= 1.0);
    assert_holds(&asking(&host, &["status", "configmap/shop/parent-x"]).succeeds(), &["would create"]);
    assert_eq!(plugin_writes(&cluster), [""; 0]);

    plugins().patch("witness", json!({"spec": {"mode": "Enforce"}}));
    eventually("the hook denies", || is_denied(&maps));
    eventually_eq("the child's text", || maps.field("parent-x", "/data/text"), "one");
    eventually_eq("the summary", || plugins().field("witness", "/status/monitor"), Value::Null);
    status_tells_what_woke_the_plugin(&cluster, &host, &maps);

    plugins().patch("witness", json!({"spec": {"mode": "Monitor"}}));
    eventually("the hook stops denying", || !is_denied(&maps));
    let recent = || plugins().field("witness", "/status/monitor/recent").to_string();
    maps.create(order("work", "marker", &json!({"do": "overreach"})));
    eventually("the reconciler is monitored", || recent().contains("would fail on ConfigMap shop/marker"));
    let before = plugin_writes(&cluster);
    maps.patch("parent", json!({"data": {"children": ""}}));
    eventually("the prune is held back", || recent().contains("would delete ConfigMap shop/parent-x"));
    assert!(maps.exists("parent-x"));
    assert_eq!(plugin_writes(&cluster), before);

    // The manifest says to fail closed.
    host.kill();
    eventually("a dead host blocks nothing", || maps.try_create(order("judge", "late", &json!({"do": "deny"}))));
}

fn status_tells_what_woke_the_plugin(cluster: &Cluster, host: &Host, maps: &Objects) {
    maps.delete("parent-x");
    eventually("the status names the deletion", || {
        let act = &asking(host, &["status", "configmaps/parent-x", "-o", "json"]).json()[0];
        let told = [&act["plugin"], &act["subject"], &act["wokenBy"], &act["did"]].map(Value::to_string).concat();
        let expected =
            r#""witness""ConfigMap shop/parent""ConfigMap shop/parent-x changed""create ConfigMap shop/parent-x""#;
        if told == expected { Ok(()) } else { Err(told) }
    });
    assert_holds(&asking(host, &["status", "configmap/shop/probe"]).succeeds(), &["denied: not today"]);
    assert_holds(&asking(host, &["status", "secret/shop/parent-x"]).succeeds(), &["No plugin is known"]);

    let table = asking(host, &["status"]).succeeds();
    let row: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!([&row[..4], &row[5..6]].concat(), ["witness", "1.0.0", "Enforce", "Ready", "1"], "{table}");
    assert_holds(&table, &["LAST ERROR", "CREATE ConfigMap shop/crash: the guest trapped"]);

    // This cluster has the Plugin, and no pod to ask.
    let podless = cluster.davit().arg("status").finish();
    assert_eq!(podless.code, Some(1));
    assert_holds(&podless.stdout, &["witness", "1.0.0", "?"]);
    assert_holds(&podless.stderr, &["--admin"]);
}

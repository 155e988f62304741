//! The limits at their defaults, and those that no flag sets.

use std::sync::Mutex;

use davit_tests::puppet::{self, ask, play, scripted};
use davit_tests::{Cluster, Host, Run, Value, davit, eventually, json, scratch};

use crate::{MIB, assemble, assert_fails, assert_unharmed, puppets};

#[test]
fn a_plan_is_held_to_the_default_number_and_size_of_effects() {
    let host = puppets(json!({})).start();
    let change = |steps: Value| play(&host, "wild/change", steps);
    let add = |path: &str, value: &str| json!(["verdict.patch", [{"op": "add", "path": path, "value": value}]]);
    assert_eq!(change(json!([["repeat", 10_000, add("/data/k#", "v")]]))["allowed"], true);
    assert_fails(&change(json!([["repeat", 10_001, add("/data/k#", "v")]])), "more than 10000 effects");
    assert_eq!(change(json!([["text", MIB - 100], ["repeat", 64, add("/data/k", "$0")]]))["allowed"], true);
    assert_fails(&change(json!([["text", MIB], ["repeat", 64, add("/data/k", "$0")]])), "larger than 64Mi");
    assert_unharmed(&host);
}

#[test]
fn a_query_is_held_to_its_size_terms_and_values() {
    let reads = json!([{"apiGroups": [""], "kinds": ["Pod"], "verbs": ["list"]}]);
    let host = puppets(json!({"grants": {"resources": reads}})).start();
    let refusal = |query: String| ask(&host, "wild", json!(["reads.list", query]))["message"].to_string();
    let list = |terms: usize, values: usize| {
        let term = json!({"key": "k", "operator": "NotIn", "values": vec!["v"; values]});
        json!({"apiVersion": "v1", "kind": "Pod", "selector": {"matchExpressions": vec![term; terms]}}).to_string()
    };
    let padded = |size: usize| list(0, 0) + &" ".repeat(size - list(0, 0).len());
    // What is within the limits gets as far as the missing cluster.
    for query in [list(64, 16), padded(256 << 10)] {
        assert!(refusal(query).contains("cluster"));
    }
    assert!(refusal(list(65, 1)).contains("64 terms"));
    assert!(refusal(list(1, 1025)).contains("1024 values"));
    assert!(refusal(padded((256 << 10) + 1)).contains("larger than 256Ki"));
}

#[test]
fn a_call_keeps_only_its_first_warnings_and_log_lines() {
    let host = puppets(json!({})).start();
    let response = play(
        &host,
        "wild/check",
        json!([["repeat", 33, ["verdict.warn", "w#"]], ["repeat", 201, ["log.write", "line #"]]]),
    );
    assert_eq!(response["warnings"], json!((0..32).map(|n| format!("w{n}")).collect::<Vec<_>>()));
    host.await_log("further lines of this call are dropped");
    assert!(host.log().contains("line 199") && !host.log().contains("line 200"));
}

#[test]
fn a_module_has_at_most_four_memories_and_eight_tables() {
    let dir = scratch();
    let module = |name, memories: usize, tables: usize| {
        assemble(dir.path(), name, &("(memory 0)".repeat(memories - 1) + &"(table 0 funcref)".repeat(tables)), "")
    };
    let host = Host::without_cluster().plugin_file(module("fits", 4, 8)).start();
    assert_eq!(play(&host, "fits/check", json!([]))["allowed"], true);
    for too_many in [module("memories", 5, 0), module("tables", 1, 9)] {
        let alone = Host::without_cluster().plugin_file(too_many).spawn();
        assert_eq!(alone.await_exit().code(), Some(1));
        assert!(alone.log().contains("does not fit the host's instance pool"), "{}", alone.log());
    }
}

#[test]
fn a_plugin_holds_at_most_256_watches() {
    let cluster = Cluster::start();
    let names: Vec<_> = (0..=256).map(|n| format!("n{n}")).collect();
    let reads = json!([{"apiGroups": [""], "kinds": ["ConfigMap"], "verbs": ["get"], "names": names}]);
    let plugin = puppet::admitting("wild", json!({"grants": {"resources": reads}, "limits": {"timeout": "80s"}}));
    let host = Host::on(&cluster).plugin(plugin).start();
    let get = |name: &str| json!(["reads.get", {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": name}]);
    assert_eq!(play(&host, "wild/check", json!([["repeat", 256, get("n#")]]))["allowed"], true);
    assert_eq!(ask(&host, "wild", get("n255")), Value::Null);
    assert_eq!(ask(&host, "wild", get("n256"))["message"], "the plugin already needs 256 watches");
}

#[test]
fn a_flood_of_large_reviews_is_refused_while_small_ones_are_answered() {
    let host = puppets(json!({})).flag("--max-review-size", "1Mi").flag("--concurrency", "1").start();
    let large = puppet::review(scripted("", "subject", json!([["spin"]]))).to_string() + &" ".repeat(1_000_000);
    let replies = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        let mut sent = 0;
        eventually("one is refused", || {
            for _ in 0..4 {
                scope.spawn(|| {
                    let reply = host.post("/admit/wild/check", large.clone());
                    replies.lock().unwrap().push(reply);
                });
                sent += 1;
            }
            replies
                .lock()
                .unwrap()
                .iter()
                .any(|reply| reply.code == 429 && reply.text.contains("32Mi of large reviews"))
        });
        assert!(sent > 32);
        assert_unharmed(&host);
        host.kill();
    });
}

#[test]
fn a_limit_that_would_refuse_everything_is_itself_refused() {
    for (flag, advice) in [
        ("--max-review-size=8m", "such as 8Mi"),
        ("--guest-memory=64m", "such as 64Mi"),
        ("--http-timeout=0s", "above zero"),
        ("--tls-lifetime=29s", "from 30s"),
        ("--namespace=", "not a valid namespace"),
    ] {
        let error = davit().args(["run", flag]).fails();
        assert!(error.contains(advice), "{error}");
    }
}

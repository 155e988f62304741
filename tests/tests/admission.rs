//! Admission hooks, called by a real API server.
#![cfg(test)]
#![allow(clippy::needless_pass_by_value, reason = "helpers take `json!` literals")]

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use davit_tests::puppet::{self, scripted};
use davit_tests::{Cluster, Host, Objects, Reply, Value, eventually, json};

const VALIDATING: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";

fn try_script(maps: &Objects, puppet: &str, steps: Value) -> Reply {
    maps.request("POST", "?dryRun=All", Some(&scripted(puppet, "probe", steps)))
}

fn await_hook(maps: &Objects, puppet: &str) {
    eventually("the API server calls the hook", || try_script(maps, puppet, json!([["verdict.deny"]])).code == 403);
}

#[test]
fn verdicts_patches_and_failures_reach_the_caller() {
    let cluster = Cluster::shared();
    let maps = cluster.objects("v1/ConfigMap", &cluster.namespace("verdicts"));
    let lenient = json!({"settings": {"hooks": {"admission": {"check": {"failurePolicy": "Ignore"}}}}});
    let host = Host::on(cluster)
        .plugin(puppet::admitting("strict", json!({})))
        .plugin(puppet::admitting("lenient", lenient))
        .start();
    for puppet in ["strict", "strict-change", "lenient"] {
        await_hook(&maps, puppet);
    }

    let denied = try_script(&maps, "strict", json!([["verdict.warn", "careful"], ["verdict.deny", 429, "later"]]));
    assert!(
        denied.code == 429 && denied.message().ends_with("later") && denied.warnings[0].contains("careful"),
        "{denied:?}"
    );
    let trapped = try_script(&maps, "strict", json!([["trap"]]));
    assert!(
        trapped.code == 500 && trapped.message().contains("the plugin strict failed: the guest trapped"),
        "{trapped:?}"
    );
    let ignored = try_script(&maps, "lenient", json!([["verdict.deny"], ["fail", "no luck"]]));
    assert!(ignored.is_success() && ignored.warnings[0].contains("no luck"), "{ignored:?}");

    let relabel =
        json!([["verdict.patch", [{"op": "replace", "path": "/metadata/labels", "value": {"puppet": "", "a": "b"}}]]]);
    assert_eq!(try_script(&maps, "strict-change", relabel.clone()).ok()["metadata"]["labels"]["a"], "b");
    let patch =
        BASE64_STANDARD.decode(puppet::play(&host, "strict/change", relabel)["patch"].as_str().unwrap()).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&patch).unwrap(),
        json!([{"op": "add", "path": "/metadata/labels/a", "value": "b"}])
    );

    // The script runs on CREATE, where there is no old object, and on DELETE, where there is nothing else.
    let tell = json!([
        ["input.object"],
        ["input.old-object"],
        ["input.request"],
        ["as-text", ["$2/operation", "$0", "$1/metadata/name", "$2/userInfo/username"]],
        ["if", "$1", ["verdict.deny", 0, "$3"], ["null"]]
    ]);
    maps.create(scripted("strict", "kept", tell));
    let refusal = maps.try_delete("kept").unwrap_err();
    assert!(refusal.code == 403 && refusal.message().ends_with(r#"["DELETE",null,"kept","admin"]"#), "{refusal:?}");
}

#[test]
fn local_runs_share_a_cluster_and_ctrl_c_removes_only_its_own_webhooks() {
    let cluster = Cluster::shared();
    let maps = cluster.objects("v1/ConfigMap", &cluster.namespace("sharing"));
    let [first, _second] =
        ["first", "second"].map(|name| Host::on(cluster).plugin(puppet::admitting(name, json!({}))).start());
    for puppet in ["first", "second"] {
        await_hook(&maps, puppet);
    }

    let configurations = cluster.objects(VALIDATING, "");
    configurations.patch("davit-local-first", json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]));
    eventually("a wiped caBundle is repaired", || {
        configurations.field("davit-local-first", "/webhooks/0/clientConfig/caBundle").is_string()
    });

    assert!(first.interrupt().success());
    assert!(!configurations.exists("davit-local-first"));
    eventually("its hook is no longer called", || try_script(&maps, "first", json!([["verdict.deny"]])).is_success());
    assert_eq!(try_script(&maps, "second", json!([["verdict.deny"]])).code, 403);
}

#[test]
fn a_dead_host_with_a_hook_on_everything_can_still_be_repaired_or_removed() {
    let cluster = Cluster::start();
    cluster.apply_yaml(&davit_tests::Run::succeeds(davit_tests::davit().arg("crd")));
    let home = cluster.namespace(Host::NAMESPACE);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*/*"], "operations": ["*"]}]);
    let hooks = json!({"admission": {"check": {"enabled": true, "rules": rules}}});
    let greedy = puppet::plugin(
        "greedy",
        json!({"settings": {"hooks": hooks, "script": [["verdict.deny"]]}, "grants": {"admission": rules}}),
    );
    let host = Host::on(&cluster).plugin(greedy).start();
    let attempt = |kind: &str, namespace: &str, name: &str, mut object: Value| {
        object["metadata"] = json!({"name": name});
        cluster.objects(kind, namespace).request("POST", "?dryRun=All", Some(&object)).code
    };
    eventually("the hook is called", || attempt("v1/ConfigMap", "default", "a", json!({})) == 403);
    for (alive, blocked) in [(true, 403), (false, 500)] {
        if !alive {
            host.kill();
        }
        let role = "rbac.authorization.k8s.io/v1/ClusterRole";
        assert_eq!(
            [attempt("v1/ConfigMap", "default", "a", json!({})), attempt(role, "", "other", json!({}))],
            [blocked; 2]
        );
        let review = json!({"spec": {"user": "u", "nonResourceAttributes": {"path": "/", "verb": "get"}}});
        let spared = [
            attempt("v1/ConfigMap", &home, "a", json!({})),
            attempt("v1/ConfigMap", "kube-system", "a", json!({})),
            attempt("davit.dev/v1alpha1/Plugin", "", "p", puppet::plugin("p", json!({}))),
            attempt(role, "", "davit-plugin-p", json!({})),
            attempt("v1/Node", "", "n", json!({})),
            attempt("coordination.k8s.io/v1/Lease", "default", "l", json!({})),
            attempt("authorization.k8s.io/v1/SubjectAccessReview", "", "", review),
        ];
        assert_eq!(spared, [201; 7]);
    }
    cluster.objects("apiextensions.k8s.io/v1/CustomResourceDefinition", "").delete("plugins.davit.dev");
    cluster.objects("v1/Namespace", "").delete(&home);
    cluster.objects(VALIDATING, "").delete("davit-local-greedy");
    eventually("the cluster is free", || attempt("v1/ConfigMap", "default", "a", json!({})) == 201);
}

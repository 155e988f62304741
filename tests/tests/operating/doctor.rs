use davit_tests::{Cluster, Host, Run, Value, bundled_plugin, davit, eventually, eventually_eq, json, puppet};

use crate::installed::{control_plane, crds, install};

const VALIDATING: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";

/// The exit code and the report.
fn doctor(cluster: &Cluster, flags: &[&str]) -> (Option<i32>, Value) {
    let finished = cluster.davit().args(["doctor", "--output=json"]).args(flags).finish();
    (finished.code, serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}")))
}

fn troubled(report: &Value) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["state"] != "ok");
    checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect()
}

/// Asserts that the check has a finding whose message and mend, between them, hold all these words.
#[track_caller]
fn assert_finds(report: &Value, name: &str, words: &[&str]) {
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    let mut findings = check["findings"].as_array().unwrap().iter().map(Value::to_string);
    assert!(findings.any(|finding| words.iter().all(|word| finding.contains(word))), "{words:?} in {check:#}");
}

/// No pod runs here, so the test says that those of the Deployment are available, and keeps the controller from it.
fn install_with_host(cluster: &Cluster) -> Host {
    install(cluster).succeeds();
    let host = Host::installed(cluster).start();
    eventually("the host leads", || host.leads());
    cluster.controller_manager().pause();
    let status = json!({"replicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    cluster.objects("apps/v1/Deployment", Host::NAMESPACE).patch_status("davit", status);
    host
}

#[test]
fn it_passes_a_sound_installation_and_names_the_mend_for_each_fault() {
    let cluster = control_plane();
    let (code, report) = doctor(&cluster, &[]);
    assert_eq!((code, troubled(&report)), (Some(0), vec!["host".to_owned()]), "{report:#}");

    let host = install_with_host(&cluster);
    let text = cluster.davit().arg("doctor").succeeds();
    assert!(text.lines().count() == 13 && text.lines().all(|line| line.starts_with("ok ")), "{text}");
    assert_finds(&doctor(&cluster, &["--namespace=other"]).1, "host", &["--namespace davit-system"]);

    let plugins = cluster.objects("davit.dev/v1alpha1/Plugin", "");
    plugins.create(bundled_plugin("no-privileged", json!({})));
    plugins.create(puppet::plugin("private", json!({"pullSecrets": [{"name": "absent"}]})));
    let reason = || plugins.condition("no-privileged", "Ready")["reason"].take();
    eventually_eq("the reason", reason, "WebhooksUnreachable");
    host.kill();
    break_the_installation(&cluster);
    break_the_cluster(&cluster);
    break_the_webhooks(&cluster);

    let writes = || cluster.host_writes().into_iter().filter(|write| write.resource != "subjectaccessreviews").count();
    let before = writes();
    let (code, report) = doctor(&cluster, &[]);
    assert_eq!((code, writes()), (Some(1), before));
    for (check, words) in [
        ("api-services", &["v1.down.example"][..]),
        ("host", &["OpenShift", "runAsUser"]),
        ("host", &["0 of the host's 2"]),
        ("crds", &["witnesses.davit.dev is missing"]),
        ("crds", &["plugins.davit.dev lacks fields"]),
        ("rights", &["create leases davit"]),
        ("rights", &["lacks the rules of davit-plugin-more"]),
        ("leader", &["does not exist", "Argo CD"]),
        ("proxy", &["NO_PROXY"]),
        ("webhooks", &["AKS", "admissions.enforcer/disabled"]),
        ("webhooks", &["has changed"]),
        ("webhooks", &["Argo CD will not delete"]),
        ("webhooks", &["bring back a dead host"]),
        ("webhooks", &["reviews of authentication.k8s.io", "1.37"]),
        ("reachability", &["no endpoints", "replica of the host is ready"]),
        ("plugins", &["no-privileged", "WebhooksUnreachable"]),
        ("pull-secrets", &["absent"]),
        ("finalizers", &["ConfigMap default/held", "davit uninstall"]),
    ] {
        assert_finds(&report, check, words);
    }

    cluster.objects("admissionregistration.k8s.io/v1/MutatingWebhookConfiguration", "").delete("davit");
    assert_finds(&doctor(&cluster, &[]).1, "webhooks", &["MutatingWebhookConfiguration davit is missing"]);
}

fn break_the_installation(cluster: &Cluster) {
    let pod = "/spec/template/spec";
    let deployments = cluster.objects("apps/v1/Deployment", Host::NAMESPACE);
    let proxy = json!({"name": "https_proxy", "value": "http://proxy.example"});
    deployments.patch_status("davit", json!({"readyReplicas": 0, "availableReplicas": 0}));
    deployments.patch(
        "davit",
        json!([
            {"op": "add", "path": format!("{pod}/securityContext/runAsUser"), "value": 65532},
            {"op": "add", "path": format!("{pod}/containers/0/env/-"), "value": proxy},
        ]),
    );
    let notices = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/notices";
    crds(cluster).patch("plugins.davit.dev", json!([{"op": "remove", "path": notices}]));
    crds(cluster).delete("witnesses.davit.dev");
    eventually("the CRD is gone", || !crds(cluster).exists("witnesses.davit.dev"));
    cluster.objects("coordination.k8s.io/v1/Lease", Host::NAMESPACE).delete("davit");
    cluster.objects("rbac.authorization.k8s.io/v1/RoleBinding", Host::NAMESPACE).delete("davit");
    cluster.objects("rbac.authorization.k8s.io/v1/ClusterRole", "").create(json!({
        "metadata": {"name": "davit-plugin-more", "labels": {"davit.dev/aggregate-to-host": "true"}},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    }));
}

fn break_the_cluster(cluster: &Cluster) {
    let metadata = json!({"name": "held", "finalizers": ["gone.plugin.davit.dev/hook"]});
    cluster.objects("v1/ConfigMap", "default").create(json!({"metadata": metadata}));
    let services = cluster.objects("apiregistration.k8s.io/v1/APIService", "");
    services.create(json!({"metadata": {"name": "v1.down.example"}, "spec": {
        "group": "down.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"},
    }}));
    eventually_eq("its state", || services.condition("v1.down.example", "Available")["status"].take(), "False");

    // These are the signs by which AKS and OpenShift are known.
    let labels = json!({"kubernetes.azure.com/managedby": "aks"});
    cluster.objects("v1/Namespace", "").patch("kube-system", json!({"metadata": {"labels": labels}}));
    cluster.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "signs.security.openshift.io"},
        "spec": {
            "group": "security.openshift.io", "scope": "Cluster", "names": {"kind": "Sign", "plural": "signs"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }));
}

fn break_the_webhooks(cluster: &Cluster) {
    let rules = json!([
        {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE"]},
        {"apiGroups": ["authentication.k8s.io"], "apiVersions": ["v1"], "resources": ["selfsubjectreviews"],
         "operations": ["CREATE"]},
    ]);
    cluster.objects(VALIDATING, "").patch(
        "davit",
        json!([
            {"op": "replace", "path": "/metadata/annotations", "value": {"argocd.argoproj.io/tracking-id": "davit"}},
            {"op": "replace", "path": "/webhooks/0/rules", "value": rules},
        ]),
    );
}

#[test]
fn without_a_cluster_it_exits_with_2() {
    let finished = davit().arg("doctor").finish();
    assert!(finished.code == Some(2) && finished.stderr.contains("--kubeconfig"), "{finished:?}");
}

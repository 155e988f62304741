//! A cluster whose host is dead, behind a fail-closed hook on everything.

use davit_tests::{Cluster, ClusterOptions, Host, Run, Value, eventually, json, puppet};

use crate::installed::install;

const ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";

fn hook_on(name: &str, rules: &Value) -> Value {
    let hooks = json!({"admission": {"check": {"enabled": true, "rules": rules}}});
    let settings = json!({"hooks": hooks, "script": [["verdict.deny"]]});
    puppet::plugin(name, json!({"settings": settings, "grants": {"admission": rules}, "includeKubeSystem": true}))
}

/// Gives the status of a dry-run create.
fn attempt(cluster: &Cluster, kind: &str, name: &str, mut object: Value) -> u16 {
    object["metadata"] = json!({"name": name});
    cluster.objects(kind, "default").request("POST", "?dryRun=All", Some(&object)).code
}

fn assert_spared(cluster: &Cluster) {
    let parent = json!({"spec": {"parentRef": {"resource": "services", "namespace": "default", "name": "a"}}});
    let level = json!({"spec": {"priorityLevelConfiguration": {"name": "exempt"}}});
    let api = json!({"spec": {"group": "a.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}});
    let mut spared = vec![
        ("storage.k8s.io/v1/CSINode", "node", json!({"spec": {"drivers": []}})),
        ("flowcontrol.apiserver.k8s.io/v1/FlowSchema", "flow", level),
        ("apiregistration.k8s.io/v1/APIService", "v1.a.example", api),
        (ROLE, "system:more", json!({})),
    ];
    if cluster.is_at_least(33) {
        spared.push(("networking.k8s.io/v1/IPAddress", "10.78.9.9", parent));
        spared.push(("networking.k8s.io/v1/ServiceCIDR", "more", json!({"spec": {"cidrs": ["10.80.0.0/24"]}})));
    }
    for (kind, name, object) in spared {
        assert_eq!(attempt(cluster, kind, name, object), 201, "{kind}");
    }
    let requests = cluster.objects("certificates.k8s.io/v1/CertificateSigningRequest", "");
    requests.request("DELETE", "/kubelet?dryRun=All", None).ok();

    let token = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let accounts = cluster.objects("v1/ServiceAccount", "kube-system");
    accounts.request("POST", "/replicaset-controller/token", Some(&token)).ok();
}

fn request_a_certificate(cluster: &Cluster) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap());
    let request = BASE64_STANDARD.encode(request.unwrap().pem().unwrap());
    let spec = json!({"request": request, "signerName": "a.example/nodes", "usages": ["client auth"]});
    let requests = cluster.objects("certificates.k8s.io/v1/CertificateSigningRequest", "");
    requests.create(json!({"metadata": {"name": "kubelet"}, "spec": spec}));
}

#[test]
fn the_api_server_restarts_and_the_chart_installs_with_the_host_dead() {
    let cluster = Cluster::start_with(ClusterOptions { controllers: true, without_crds: true, ..Default::default() });
    let everything = json!([{"apiGroups": ["*"], "resources": ["*/*"], "operations": ["*"]}]);
    let services = json!([{"apiGroups": [""], "resources": ["services", "namespaces"], "operations": ["*"]}]);
    let accounts = cluster.objects("v1/ServiceAccount", "kube-system");
    eventually("the controllers have their accounts", || accounts.exists("replicaset-controller"));
    // A starting API server puts these back, and is not ready until it has.
    cluster.objects(ROLE, "").delete("view");
    cluster.objects("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "").delete("system:basic-user");
    cluster.objects("v1/Service", "default").delete("kubernetes");

    let host = Host::on(&cluster).plugin(hook_on("greedy", &everything)).plugin(hook_on("named", &services)).start();
    eventually("the hook is called", || attempt(&cluster, "v1/ConfigMap", "a", json!({})) == 403);
    request_a_certificate(&cluster);
    assert_spared(&cluster);
    host.kill();
    cluster.restart_api_server();
    eventually("the hook fails closed", || attempt(&cluster, "v1/ConfigMap", "a", json!({})) == 500);
    assert_eq!(attempt(&cluster, ROLE, "other", json!({})), 500);
    assert_spared(&cluster);
    assert!(cluster.objects(ROLE, "").exists("view"));
    eventually("the API server has its Service", || cluster.objects("v1/Service", "default").exists("kubernetes"));

    install(&cluster).args(["--set", "plugins.podgroup-owner.enabled=true"]).succeeds();
    assert!(cluster.objects("v1/Service", Host::NAMESPACE).field("davit", "/spec/clusterIP").is_string());
    eventually("the host's pods are made", || cluster.objects("v1/Pod", Host::NAMESPACE).names().len() == 2);
    let slices = cluster.objects("discovery.k8s.io/v1/EndpointSlice", Host::NAMESPACE);
    eventually("its Service has an EndpointSlice", || !slices.names().is_empty());
}

//! `davit inspect`, and what it prints for installing.

use davit_tests::{Cluster, Host, Registry, Run, Value, documents, eventually, eventually_eq, guest, json, puppet};

use crate::vendor::{Vendor, assert_says, frozen_module, variant};

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

#[test]
fn says_in_plain_words_what_a_module_may_do() {
    let vendor = Vendor::new();
    let words = vendor.davit(&["inspect"]).arg(frozen_module()).succeeds();
    for line in [
        "contract-1-0 1.0.0\n",
        "review: mutates configmaps; while it is down, these requests are refused\n",
        "May read\n  ConfigMap anywhere\n  Node anywhere, one by one\n",
        "May write\n  create, change and delete ConfigMap anywhere\n  make events\n",
        "see, refuse and change CREATE and UPDATE of configmaps\n",
        "set the CPU quota, CPU weight and memory limit of any pod\n",
        "GET and POST to vendor.example (optional)\n",
        "greeting (default \"hello\")\n",
    ] {
        assert_says(&words, line);
    }
    assert!(!words.contains("cluster-admin"), "{words}");
}

#[test]
fn flags_what_amounts_to_cluster_admin() {
    let vendor = Vendor::new();
    let words = vendor.davit(&["inspect"]).arg(guest("default-labels")).succeeds();
    assert_says(&words, "Amounts to cluster-admin\n  It mutates pods");
    let report = vendor.davit(&["inspect", "-o", "json"]).arg(guest("default-labels")).json();
    assert_says(report["clusterAdmin"][0].as_str().unwrap(), "mutates pods");
    assert_eq!(report["permissions"]["admission"][0]["mutate"], true);
}

#[test]
fn install_pins_the_module_and_spells_out_the_grants() {
    let (vendor, registry) = (Vendor::new(), Registry::start());
    let pushed = vendor.push(&registry, "app", "one");
    let install =
        |more: &[&str]| documents(&vendor.davit(&["inspect", &pushed.tagged(), "--install"]).args(more).succeeds());

    let objects = install(&["--name", "ours", "--pull-secret", "login"]);
    let spec = &of_kind(&objects, "Plugin")["spec"];
    assert_eq!((&spec["module"], &spec["sha256"]), (&json!(pushed.pinned()), &json!(pushed.sha256)));
    assert_eq!((&spec["grantRequested"], &spec["pullSecrets"]), (&Value::Null, &json!([{"name": "login"}])));
    assert_eq!(spec["grants"]["http"][0]["host"], "vendor.example");
    let role = &of_kind(&objects, "ClusterRole")["metadata"];
    assert_eq!(
        (&role["name"], &role["labels"]["davit.dev/aggregate-to-host"]),
        (&json!("davit-plugin-ours"), &json!("true"))
    );

    assert_eq!(of_kind(&install(&["--required-only"]), "Plugin")["spec"]["grants"]["http"], Value::Null);
    let list = vendor.davit(&["inspect", &pushed.tagged(), "--install", "-o", "json"]).json();
    assert_eq!(list["items"], json!(install(&[])));
    assert_says(
        &vendor.davit(&["inspect", &pushed.tagged(), "--install", "--name", "No_Name"]).fails(),
        "not a plugin name",
    );
}

#[test]
fn a_plugin_document_gets_the_role_for_its_own_grants() {
    let vendor = Vendor::new();
    let module = vendor.write("a.wasm", variant("one"));
    let mut plugin = json!({
        "apiVersion": "davit.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "ours", "labels": {"team": "a"}},
        "spec": {
            "module": format!("file://{}", module.display()), "grantRequested": true, "settings": {"greeting": "no"},
            "grants": {"resources": [{"apiGroups": ["batch"], "kinds": ["Job"], "verbs": ["get"]}]},
        },
    });
    vendor.write("plugin.yaml", plugin.to_string());
    let printed = vendor.davit(&["inspect", "plugin.yaml", "--install"]).succeeds();
    let objects = documents(&printed);
    assert_says(&of_kind(&objects, "ClusterRole")["rules"].to_string(), "jobs");
    assert_eq!(of_kind(&objects, "Plugin")["metadata"], plugin["metadata"]);
    assert_eq!(of_kind(&objects, "Plugin")["spec"]["settings"], plugin["spec"]["settings"]);

    assert_says(&printed, "greeting: \"no\"");

    vendor.write("again.yaml", &printed);
    assert_eq!(vendor.davit(&["inspect", "again.yaml", "--install"]).succeeds(), printed);

    plugin["spec"]["grantRequested"] = false.into();
    vendor.write("plugin.yaml", plugin.to_string());
    assert_says(&vendor.davit(&["inspect", "plugin.yaml"]).succeeds(), "Lacks\n  advertise example.com/cpu on nodes");
    assert_says(&vendor.davit(&["inspect", "plugin.yaml", "--install"]).fails(), "create ConfigMap");
}

#[test]
fn the_printed_objects_are_enough_for_a_host_with_no_other_rights() {
    let (vendor, cluster) = (Vendor::new(), Cluster::start());
    let namespace = cluster.namespace("shop");
    cluster.apply_yaml(&vendor.davit(&["crd"]).succeeds());
    let mut host = Host::on(&cluster);
    let one_account = json!({"apiGroups": [""], "kinds": ["ServiceAccount"], "verbs": ["get"], "names": ["only"]});
    let narrow = puppet::admitting("narrow", json!({"grants": {"resources": [one_account]}}));
    for module in [frozen_module(), guest("website"), vendor.write("narrow.json", narrow.to_string())] {
        let printed = vendor.davit(&["inspect", "--install"]).arg(module).succeeds();
        cluster.tool("kubectl").args(["apply", "-f", "-"]).input(&printed).succeeds();
        host = host.plugin(of_kind(&documents(&printed), "Plugin").clone());
    }

    let bindings = cluster.objects("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "");
    let subjects = bindings.field("test-host", "/subjects");
    bindings.delete("test-host");
    cluster.objects("rbac.authorization.k8s.io/v1/ClusterRole", "").create(json!({
        "metadata": {"name": "local-run"},
        "rules": [
            {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]},
        ],
    }));
    for role in ["local-run", "davit-plugin-contract-1-0", "davit-plugin-website", "davit-plugin-narrow"] {
        let role_ref = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        bindings.create(json!({"metadata": {"name": role}, "roleRef": role_ref, "subjects": subjects}));
    }
    let host = host.start();

    cluster.objects("v1/ServiceAccount", &namespace).create(json!({"metadata": {"name": "only"}}));
    let query = json!({"apiVersion": "v1", "kind": "ServiceAccount", "namespace": namespace, "name": "only"});
    let read = || puppet::ask(&host, "narrow", json!(["reads.get", query]))["metadata"]["name"].take();
    eventually_eq("the account that is granted by name", read, "only");

    crate::compatibility::assert_every_effect_happens(&cluster, &namespace);
    let sites = eventually("the CRD is served", || {
        cluster.request("GET", "/apis/examples.davit.dev/v1", None).into_result()?;
        Ok::<_, davit_tests::Reply>(cluster.objects("examples.davit.dev/v1/Website", &namespace))
    });
    sites.create(json!({"metadata": {"name": "front"}, "spec": {"image": "web"}}));
    eventually("the site has a status", || !sites.field("front", "/status").is_null());
    eventually_eq("the Deployments", || cluster.objects("apps/v1/Deployment", &namespace).names(), ["front"]);
    let is_plugins = |resource: &str| {
        ["configmaps", "events", "websites", "deployments", "service"].iter().any(|one| resource.starts_with(one))
    };
    let refused: Vec<_> =
        cluster.host_requests().into_iter().filter(|one| one.code == 403 && is_plugins(&one.resource)).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

//! The promise: a module and a Plugin document made for 1.0 run in every later host.
//!
//! Nothing under `tests/compat/1.0` is ever changed. If one of these tests fails, mend the host.

use std::collections::BTreeSet;
use std::fs;

use davit_tests::{Cluster, Host, Run, davit, eventually, eventually_eq, json, repository};
use wit_parser::{Resolve, WorldId, WorldItem};

use crate::vendor::{Vendor, frozen_module};

fn functions(resolve: &Resolve, world: WorldId) -> BTreeSet<String> {
    let world = &resolve.worlds[world];
    let interfaces = world.imports.values().chain(world.exports.values()).filter_map(|item| match item {
        WorldItem::Interface { id, .. } => Some(&resolve.interfaces[*id]),
        _ => None,
    });
    interfaces
        .flat_map(|one| one.functions.keys().map(|name| format!("{}.{name}", one.name.as_ref().unwrap())))
        .collect()
}

#[test]
fn the_frozen_module_uses_every_function_of_its_contract() {
    let mut contract = Resolve::new();
    let package = contract.push_file(repository("tests/compat/1.0/contract.wit")).unwrap();
    let promised = functions(&contract, contract.select_world(&[package], Some("plugin")).unwrap());
    let wit_component::DecodedWasm::Component(resolve, world) =
        wit_component::decode(&fs::read(frozen_module()).unwrap()).unwrap()
    else {
        panic!("the frozen module is not a component");
    };
    assert_eq!(functions(&resolve, world), promised);
}

#[test]
fn the_frozen_module_behaves_as_it_did() {
    davit().arg("test").arg(frozen_module()).arg(repository("tests/compat/1.0/cases.yaml")).succeeds();
}

#[test]
fn the_frozen_plugin_document_runs_on_a_cluster() {
    let (vendor, cluster) = (Vendor::new(), Cluster::start());
    fs::copy(frozen_module(), vendor.path("contract-1-0.wasm")).unwrap();
    let _host = Host::watching(&cluster).flag("--bundled-dir", vendor.path("")).start();
    cluster.objects("v1/Secret", Host::NAMESPACE).create(json!({
        "metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": r#"{"auths": {}}"#},
    }));
    let namespace = cluster.namespace("shop");
    cluster.tool("kubectl").args(["apply", "-f"]).arg(repository("tests/compat/1.0/plugin.yaml")).succeeds();

    assert_every_effect_happens(&cluster, &namespace);
    let maps = cluster.objects("v1/ConfigMap", &namespace);
    let reviewed =
        json!({"metadata": {"generateName": "a-", "labels": {"example.com/hook": "review"}}, "data": {"a": "b"}});
    eventually_eq("the hook's greeting", || maps.create(reviewed.clone())["data"]["greeting"].take(), "ahoy");
}

pub fn assert_every_effect_happens(cluster: &Cluster, namespace: &str) {
    let maps = cluster.objects("v1/ConfigMap", namespace);
    maps.create(json!({"metadata": {"name": "doomed"}}));
    maps.create(
        json!({"metadata": {"name": "parent", "labels": {"example.com/hook": "effects"}}, "data": {"value": "one"}}),
    );
    let events = cluster.objects("v1/Event", namespace);
    eventually("the last effect happens", || events.list().iter().any(|event| event["reason"] == "Frozen"));
    let seen =
        json!({"got": "one", "missing": "null", "listed": "parent", "plural": "configmaps", "allowed": "true false"});
    assert_eq!(maps.field("owned", "/data"), seen);
    assert_eq!(["applied", "created", "parent"].map(|name| maps.field(name, "/data/by")), ["apply", "create", "patch"]);
    assert!(!maps.exists("doomed"));
}

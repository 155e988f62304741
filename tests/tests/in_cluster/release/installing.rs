//! Installing a release on the real node, which pulls its image.

use std::fs;

use davit_tests::{Node, Run, eventually_eq, json};

use super::{Release, VERSION, contents};
use crate::registry::NodeRegistry;
use crate::{await_guard, await_plugin, own_pods, website_rules};

pub fn install_and_use(release: &Release) {
    let Some(node) = Node::start_empty() else { return };
    // The node has a network of its own, so a second server there serves the same storage on the same port.
    let address = release.registry.address();
    let _registry =
        NodeRegistry::start(&node, &address.replace("127.0.0.1", "0.0.0.0"), Some(&release.registry.storage()));
    let address_for_pods = address.replace("127.0.0.1", Node::ADDRESS);
    let plugins = format!("{}/plugins", release.place().replace(&address, &address_for_pods));
    let outside_checkout = |program: &std::path::Path| {
        let mut command = node.tool(program);
        command.current_dir(&release.dir);
        command
    };

    let key = fs::read_to_string(release.path("cosign.pub")).unwrap();
    let values = json!({
        "modules": {"plainHttp": [address_for_pods], "trust": [{"prefix": plugins, "key": key}]},
        "plugins": {"website": {"enabled": true, "module": "bundled:website", "rules": website_rules()}},
    });
    let davit = release.unpack("x86_64");
    let apply = |documents: &str| {
        let mut kubectl = outside_checkout("kubectl".as_ref());
        kubectl.args(["apply", "--filename=-"]).input(documents).succeeds();
    };
    let mut helm = outside_checkout("helm".as_ref());
    helm.args(["install", "davit", &format!("oci://{}/charts/davit", release.place()), "--version", VERSION]);
    helm.args(["--plain-http", "--namespace=davit-system", "--create-namespace", "--values=-"]);
    helm.input(&values.to_string()).succeeds();
    node.await_rollout();
    let image = contents::references(release).remove(0).replace(&format!(":{VERSION}@"), "@");
    for pod in own_pods(&node).list() {
        assert_eq!(pod["status"]["containerStatuses"][0]["imageID"], image);
    }

    // The host takes this module only with the release's signature.
    let mut inspect = outside_checkout(&davit);
    inspect.args(["inspect", "--install", "--plain-http", &address_for_pods]);
    apply(&inspect.arg(format!("oci://{plugins}/no-privileged:{VERSION}")).succeeds());
    await_plugin(&node, "no-privileged");
    await_guard(&node);

    let website = outside_checkout(&davit).args(["inspect", "--install", "bundled:website"]).succeeds();
    let definition = davit_tests::documents(&website).into_iter().find(|one| one["kind"] == "CustomResourceDefinition");
    node.apply(definition.unwrap());
    let site = json!({"metadata": {"name": "front"}, "spec": {"image": Node::BUSYBOX, "replicas": 0}});
    node.objects("examples.davit.dev/v1/Website", "default").create(site);
    eventually_eq("the children", || node.objects("apps/v1/Deployment", "default").names(), ["front"]);
    await_plugin(&node, "website");
    outside_checkout(&davit).arg("doctor").succeeds();
}

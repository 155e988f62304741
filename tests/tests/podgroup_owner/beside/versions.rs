//! Beside an older Volcano, and after an older release of the plugin.

use davit_tests::{Host, RealVolcano, VolcanoOptions, eventually, eventually_eq, json, previous_release};

use super::rollouts::{start_web, with_image};
use super::stage::{Installation, template};
use crate::site::{DEPLOYMENT, STATEFUL_SET, link, name, scoped_plugin};

#[test]
#[ignore = "long: runs Volcano"]
fn a_controller_that_makes_a_group_for_every_replica_set_reserves_nothing_twice() {
    let options = VolcanoOptions { controller_version: Some("1.12.2"), ..VolcanoOptions::default() };
    Installation::start_with("1.14.1", options).compare(|stage| {
        stage.install();
        let queue = stage.queue("a", "3");
        start_web(stage, DEPLOYMENT, &queue, json!({}));
        stage.roll(DEPLOYMENT, with_image(template("web", "1", Some(&queue)), "second"));
        stage.await_rollout(DEPLOYMENT, "web");
        stage.deploy(STATEFUL_SET, 1, template("store", "1", Some(&queue)), json!({}));
        stage.await_rollout(STATEFUL_SET, "store");
        eventually_eq("the groups", || stage.phases_in(&queue), ["Running"; 2]);

        // The plugin gives these pods a group of its own naming, beside which Volcano makes another.
        let other = stage.queue("b", "3");
        stage.roll(STATEFUL_SET, template("store", "1", Some(&other)));
        stage.await_rollout(STATEFUL_SET, "store");
        eventually_eq("the groups", || [&queue, &other].map(|queue| stage.phases_in(queue).len()), [1, 1]);
    });
}

#[test]
#[ignore = "long: runs Volcano"]
fn an_upgrade_keeps_the_groups_of_release_0_1_and_frees_a_cluster_that_it_blocked() {
    for version in RealVolcano::VERSIONS {
        let installation = Installation::start(version);
        let mut stage = installation.stage(true);
        let mut plugin = scoped_plugin(&stage.namespace, json!({}));
        plugin["spec"]["module"] =
            format!("file://{}/dist/guests/podgroup-owner.wasm", previous_release().display()).into();
        stage.host = Some(Host::on(stage.cluster).plugin(plugin).start());
        stage.await_linking(true);
        let queue = stage.queue("a", "8");
        start_web(&stage, DEPLOYMENT, &queue, json!({}));
        let group = link(&stage.await_running("web", 2)[0]).to_owned();
        stage.roll(DEPLOYMENT, template("web", "500", Some(&queue)));
        eventually_eq("the reserved CPU", || stage.groups.field(&group, "/spec/minResources/cpu"), "500");
        let other = stage.start_other_work();
        eventually("other work is refused", || {
            let events = stage.objects("v1/Event").list();
            events.iter().any(|event| event["message"].as_str().is_some_and(|text| text.contains("overused")))
        });
        let running = stage.await_running("web", 2);

        stage.install();
        eventually_eq("other work", || stage.pods.field(&other, "/status/phase"), "Running");
        assert!(running.iter().map(name).eq(stage.await_running("web", 2).iter().map(name)));
        stage.lose_and_replace_a_pod("web");
        assert_eq!(stage.groups_of("web", "/metadata/name"), [group.as_str(); 2]);
        stage.roll(DEPLOYMENT, template("web", "500m", Some(&queue)));
        stage.await_rollout(DEPLOYMENT, "web");
        eventually_eq("the groups", || stage.phases_in(&queue), ["Running"]);
    }
}

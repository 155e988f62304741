//! Installs, outages, removals, and living beside Volcano.

use std::fs;
use std::process::Command;

use davit_tests::{Cluster, Run, eventually, eventually_eq, json, repository, tool_path};

use crate::site::{GROUP_NAME, MIN_MEMBER, Site, link, name, pod_spec, settings, start_host, volcano_name};

#[test]
fn a_gang_stays_in_one_group_through_an_install_and_an_outage() {
    let site = Site::new(Cluster::shared(), "gang", "gang");
    let workflow = site.workflow("ring", json!({MIN_MEMBER: "3"}));
    let before = site.pod_of(&workflow);
    let group = site.group_as_volcano(&before, &workflow, 3);

    let mut host = start_host(site.cluster, "gang", settings());
    site.await_linking(true);
    let during = site.pod_of(&workflow);
    assert_eq!(link(&during), group);
    eventually_eq("the gang's CPU", || site.groups.field(&group, "/spec/minResources/cpu"), "1500m");
    assert_eq!(site.groups.field(&group, "/status"), json!({"phase": "Pending"}));
    let single = site.pod_of(&site.workflow("single", json!({})));
    site.await_group(link(&single));

    host.kill();
    let unlinked = site.pod_of(&workflow);
    assert_eq!(link(&unlinked), "", "the hook fails open");
    assert_eq!(site.group_as_volcano(&unlinked, &workflow, 3), group);
    site.pods.delete(name(&before));
    site.finish(&single);

    host.restart();
    eventually_eq("the groups", || site.groups.names(), [group.as_str()]);
    site.finish(&during);
    site.finish(&unlinked);
    eventually("the gang's group is released", || !site.groups.exists(&group));
}

#[test]
fn other_pods_and_groups_are_left_alone() {
    let site = Site::shared("strangers");
    let named = json!({"name": "named", "annotations": {GROUP_NAME: "later"}});
    assert_eq!(link(&site.pods.create(json!({"metadata": named, "spec": pod_spec()}))), "later");
    let ordinary = json!({"metadata": {"name": "ordinary"}, "spec": {"containers": pod_spec()["containers"]}});
    assert_eq!(link(&site.pods.create(ordinary)), "");
    site.groups.create(json!({"metadata": {"name": "idle"}, "spec": {"minMember": 2}}));
    let workflow = site.workflow("flow", json!({}));
    let step = site.pod_of(&workflow);
    site.await_group(link(&step));
    let leaked = site.group_as_volcano(&step, &workflow, 1);
    site.finish(&step);
    site.await_witness();
    eventually_eq("the groups", || site.groups.names(), ["idle", &leaked]);
}

#[test]
fn volcanos_pod_webhook_stops_the_linking_but_not_the_sweep() {
    let site = Site::new(Cluster::shared(), "old-volcano", "old-volcano");
    let [done, busy] = ["done", "busy"].map(|name| site.workflow(name, json!({})));
    let [finished, running] = [&done, &busy].map(|workflow| site.pod_of(workflow));
    site.group_as_volcano(&finished, &done, 1);
    site.group_as_volcano(&running, &busy, 1);
    let host = start_host(site.cluster, "old-volcano", json!({"sweepLeakedAfterSeconds": 1}));
    site.await_linking(true);

    let configurations = site.cluster.objects("admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration", "");
    // It has no rules, so the API server never calls it.
    configurations.create(json!({"metadata": {"name": "volcano-pods-validate"}, "webhooks": [{
        "name": "validatepod.volcano.sh", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "volcano-system", "name": "admission", "path": "/pods/validate"}},
    }]}));
    site.await_linking(false);
    host.await_log("No pod is linked, because Volcano's /pods/validate webhook is registered");
    site.finish(&finished);
    eventually_eq("the groups", || site.groups.names(), [volcano_name(&busy)]);

    configurations.delete("volcano-pods-validate");
    site.await_linking(true);
}

/// The commands cover every namespace, so they get a cluster of their own.
#[test]
fn the_documented_way_out_strands_no_pod_and_leaves_no_idle_group() {
    let site = Site::new(Box::leak(Box::new(Cluster::start())), "leaving", "leaving");
    let host = start_host(site.cluster, "leaving", settings());
    site.await_linking(true);
    let workflow = site.workflow("flow", json!({}));
    let [running, finished, stranded] = [(); 3].map(|()| site.pod_of(&workflow));
    eventually_eq("the number of groups", || site.groups.names().len(), 3);
    host.interrupt();
    assert_eq!(site.groups.names().len(), 3, "stopping deletes nothing");
    site.finish(&finished);
    site.groups.delete(link(&stranded));

    let page = fs::read_to_string(repository("docs/guests/podgroup-owner.md")).unwrap();
    let commands = page.split("```bash").nth(1).unwrap().split("```").next().unwrap();
    let kubectl = site.cluster.tool("kubectl");
    let mut shell = Command::new("bash");
    shell.envs(kubectl.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let path = format!("{}:/usr/bin:/bin", tool_path("kubectl").unwrap().parent().unwrap().display());
    shell.env("PATH", path).args(["-c", commands]).succeeds();

    assert_eq!(site.groups.names(), [link(&running)]);
    assert_eq!(link(&site.pods.get(name(&running)).unwrap()), link(&running));
    assert_eq!(link(&site.pods.get(name(&stranded)).unwrap()), "");
    assert_eq!(link(&site.pod_of(&workflow)), "");
}

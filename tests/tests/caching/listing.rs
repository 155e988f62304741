//! How a cache is filled.

use davit_tests::{Cluster, ClusterOptions, Host, Request, Value, eventually, eventually_eq, json};

use crate::{read, reader, rule};

/// Fills the caches of many ConfigMaps and of a Secret, and gives what the host asked about the ConfigMaps.
fn requests_to_fill(flags: &[&str]) -> Vec<Request> {
    let api_server_flags = flags.iter().map(ToString::to_string).collect();
    let cluster = Cluster::start_with(ClusterOptions { api_server_flags, without_crds: true, ..Default::default() });
    let maps = cluster.objects("v1/ConfigMap", "default");
    for number in 0..30 {
        maps.create(json!({"metadata": {"name": format!("m{number}")}, "data": {"k": "first"}}));
    }
    cluster.objects("v1/Secret", "default").create(json!({"metadata": {"name": "s", "labels": {"a": "b"}}}));
    let rules = ["ConfigMap", "Secret"].map(|kind| rule(kind, &["get"], Value::Null));
    let host = Host::on(&cluster).plugin(reader("reader", &rules)).start();
    let value = || read(&host, "reader", ("ConfigMap", "default", "m9"), &["data"])["data"]["k"].take();
    eventually_eq("the last is listed", value, json!("first"));
    maps.patch("m9", json!({"data": {"k": "second"}}));
    eventually_eq("a change is seen", value, json!("second"));
    let labels =
        || read(&host, "reader", ("Secret", "default", "s"), &["metadata.labels"])["metadata"]["labels"].take();
    eventually_eq("a Secret's metadata is listed", labels, json!({"a": "b"}));
    eventually("the watch is in the audit log", || {
        let mut requests = cluster.host_requests();
        requests.retain(|request| request.resource == "configmaps" && !request.uri.contains("dryRun"));
        requests.iter().any(|request| request.uri.contains("timeoutSeconds")).then_some(requests)
    })
}

fn counts(requests: &[Request]) -> [usize; 2] {
    let streams = requests.iter().filter(|request| request.uri.contains("sendInitialEvents=true"));
    [streams.count(), requests.iter().filter(|request| request.verb == "list").count()]
}

/// The server's own cache streams only on an etcd that is later than the tests'. Without that cache, any etcd will do.
#[test]
fn a_server_that_streams_is_asked_for_no_page() {
    let requests = requests_to_fill(&["--feature-gates=WatchList=true", "--watch-cache=false"]);
    assert_eq!(counts(&requests), [1, 0], "{requests:#?}");
}

#[test]
fn a_server_that_does_not_stream_is_listed_by_pages() {
    let requests = requests_to_fill(&["--feature-gates=WatchList=false"]);
    assert_eq!(counts(&requests), [1, 2], "{requests:#?}");
}

/// With no controller manager, the host is the first to ask for PodGroups, and the server has yet to fill its own cache.
#[test]
fn a_kind_that_the_server_is_still_loading_delays_readiness_and_fails_no_plugin() {
    let cluster = Cluster::start();
    let log = Host::on(&cluster).bundled("podgroup-owner", json!({})).start().log();
    assert!(log.contains("serving") && !log.contains("WatchFailed"), "{log}");
}

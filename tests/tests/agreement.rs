//! The quantities and selectors of the host and of the Rust SDK mean what the real API server takes them to mean.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::sync::LazyLock;

use davit_api::quantity::nanos;
use davit_sdk::{Labels, Quantity};
use davit_tests::{Cluster, ClusterOptions, Objects, Value, json};
use fastrand::Rng;

static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::start_with(ClusterOptions { without_crds: true, ..ClusterOptions::default() }));

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn dry_run(objects: &Objects, object: &Value) -> Option<Value> {
    objects.request("POST", "?dryRun=All", Some(object)).into_result().ok()
}

/// How the server spells these quantities, or `None` if it refuses one. Unlike a resource list, the size limit of a
/// volume is not rounded.
fn respelled(texts: &[String]) -> Option<Vec<String>> {
    let volume = |(at, text)| json!({"name": format!("v{at}"), "emptyDir": {"sizeLimit": text}});
    let spec = json!({
        "containers": [{"name": "main", "image": "main"}],
        "volumes": texts.iter().enumerate().map(volume).collect::<Value>(),
    });
    let template = json!({"metadata": {"name": "sizes"}, "template": {"spec": spec}});
    let stored = dry_run(&CLUSTER.objects("v1/PodTemplate", "default"), &template)?;
    let volumes = stored["template"]["spec"]["volumes"].as_array().unwrap();
    Some(volumes.iter().map(|volume| volume["emptyDir"]["sizeLimit"].as_str().unwrap().to_owned()).collect())
}

fn quantity(random: &mut Rng) -> String {
    let suffixes = "n u m  k M G T P E Ki Mi Gi Ti Pi Ei e0 e3 E2 e+7 e-1 e-9 E-12 e-60".split(' ').collect::<Vec<_>>();
    let whole = [random.u32(..3), random.u32(..1000), 1000, 1024 * random.u32(..4) / 8][random.usize(..4)];
    let fraction: String = (0..[0, 0, 1, 3, 12, 45][random.usize(..6)]).map(|_| random.digit(10)).collect();
    let suffix = pick(random, &suffixes);
    // The server drops the suffix of a value that is a multiple of 1,000E, and so cannot say what it read.
    let whole = if suffix == "E" { whole % 1000 } else { whole };
    format!("{}{whole}{}{fraction}{suffix}", pick(random, &["", "0", "+"]), if fraction.is_empty() { "" } else { "." })
}

#[test]
fn quantities_have_the_servers_value_and_spelling() {
    let mut random = Rng::with_seed(9);
    let texts: Vec<String> = (0..3000).map(|_| quantity(&mut random)).collect();
    for (text, servers) in texts.iter().zip(respelled(&texts).unwrap()) {
        let (read, respelled) = (text.parse::<Quantity>().unwrap(), servers.parse::<Quantity>().unwrap());
        assert_eq!(read, respelled, "the SDK's value of {text}");
        assert_eq!(nanos(text), Some(nanos(&servers).unwrap()), "the host's value of {text}, which is {servers}");
        assert_eq!(nanos(&read.to_string()), nanos(text), "the SDK's spelling of {text}");
    }
    let spelled: Vec<String> = texts.iter().map(|text| text.parse::<Quantity>().unwrap().to_string()).collect();
    for (sdks, servers) in spelled.iter().zip(respelled(&spelled).unwrap()) {
        assert_eq!(*sdks, servers, "the server keeps the SDK's spelling");
    }
}

#[test]
fn the_same_quantities_are_refused() {
    let mut random = Rng::with_seed(10);
    let pieces = ["1", "5", ".", "e", "E", "i", "K", "k", "M", "m", "B", "+", "_"];
    for _ in 0..200 {
        let text: String = ["1"].into_iter().chain((0..random.u8(1..4)).map(|_| pick(&mut random, &pieces))).collect();
        // The host refuses amounts beyond 10^29, which the server keeps.
        if text.parse::<f64>().is_ok_and(|amount| amount > 1e29) {
            continue;
        }
        let accepted = respelled(std::slice::from_ref(&text)).is_some();
        assert_eq!([text.parse::<Quantity>().is_ok(), nanos(&text).is_some()], [accepted; 2], "{text}");
    }
}

const KEYS: [&str; 3] = ["app", "example.com/tier", "in"];
const VALUES: [&str; 3] = ["a", "B.1", ""];

fn labels(random: &mut Rng, most: u8) -> Labels {
    (0..random.u8(..=most)).map(|_| (pick(random, &KEYS).into(), pick(random, &VALUES).into())).collect()
}

/// Now and then it is invalid.
fn selector(random: &mut Rng) -> Value {
    let long = "k".repeat(64);
    let odd =
        ["-a", "a/b/c", "/a", "A.com/a", "a b", "é", &long, &format!("{long}.com/a"), &long[1..]].map(String::from);
    let word = |random: &mut Rng, usual: &[&str]| -> String {
        if random.u8(..12) == 0 { odd[random.usize(..odd.len())].clone() } else { pick(random, usual).into() }
    };
    let expressions = (0..random.u8(..3)).map(|_| {
        let operator = pick(random, &["In", "NotIn", "Exists", "DoesNotExist"]);
        let count = if operator.ends_with("In") == (random.u8(..20) > 0) { random.u8(1..4) } else { 0 };
        let values: Vec<_> = (0..count).map(|_| word(random, &VALUES)).collect();
        json!({"key": word(random, &KEYS), "operator": operator, "values": values})
    });
    json!({"matchExpressions": expressions.collect::<Value>(), "matchLabels": labels(random, 1)})
}

#[test]
fn selectors_are_refused_and_match_as_on_the_server() {
    let mut random = Rng::with_seed(11);
    let namespace = CLUSTER.namespace("selected");
    let maps = CLUSTER.objects("v1/ConfigMap", &namespace);
    let policies = CLUSTER.objects("networking.k8s.io/v1/NetworkPolicy", &namespace);
    let make = |at| maps.create(json!({"metadata": {"name": format!("m{at:02}"), "labels": labels(&mut random, 4)}}));
    let objects: Vec<Value> = (0..30).map(make).collect();
    let matching = |matches: &dyn Fn(&Value) -> bool| -> Vec<Value> {
        objects.iter().filter(|object| matches(object)).cloned().collect()
    };
    let labels_of = |object: &Value| serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    let mut compared = 0;
    for _ in 0..400 {
        let written = selector(&mut random);
        let hosts: davit_api::Selector = serde_json::from_value(written.clone()).unwrap();
        let sdks: davit_sdk::Selector = serde_json::from_value(written.clone()).unwrap();
        let policy = json!({"metadata": {"name": "check"}, "spec": {"podSelector": written}});
        let is_valid = dry_run(&policies, &policy).is_some();
        assert_eq!([hosts.validate().is_ok(), sdks.validate().is_ok()], [is_valid; 2], "{written}");
        if is_valid {
            let text = hosts.to_string();
            let servers = maps.labelled(&form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
            let parsed: davit_sdk::Selector = text.parse().unwrap();
            assert_eq!(matching(&|object| hosts.matches_object(object.to_string().as_bytes())), servers, "{text}");
            assert_eq!(matching(&|object| sdks.matches(&labels_of(object))), servers, "{text}");
            assert_eq!(matching(&|object| parsed.matches(&labels_of(object))), servers, "{text}");
            compared += 1;
        }
    }
    assert!((200..390).contains(&compared), "{compared} of the selectors were valid");
}

//! Quantities, times, names, selectors and patches. `tests/tests/agreement.rs` in the host's workspace compares
//! quantities and selectors with a real API server.

use std::time::Duration;

use davit_sdk::{Labels, Patch, Quantity, Selector, Timestamp, Value, json, merge_patch_between, names};
use fastrand::Rng;

fn noise(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn quantities_print_in_canonical_form() {
    let cases = [
        ("0.5", "500m"),
        ("1.5Gi", "1536Mi"),
        ("1000", "1k"),
        ("1024Ki", "1Mi"),
        ("0.5Ki", "512"),
        ("12e2", "1200"),
        ("12e3", "12e3"),
        ("1E", "1E"),
        ("-0.1n", "-1n"),
        ("0e99999", "0"),
        ("1e-2000000000", "1e-9"),
        ("9Ei", "9223372036854775807"),
    ];
    for (text, canonical) in cases {
        assert_eq!(text.parse::<Quantity>().unwrap().to_string(), canonical, "{text}");
    }
    for text in ["", ".", "Gi", "1gi", "1 Gi", "1.2.3", "1e", "1e1.5", "--1", "1K"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
    assert_eq!("1e30".parse::<Quantity>().unwrap().units(), i64::MAX);
}

#[test]
fn quantities_add_exactly_and_round_away_from_zero() {
    let [tenth, memory, tiny]: [Quantity; 3] = serde_json::from_value(json!([0.1, "1Gi", "-1u"])).unwrap();
    assert_eq!(tenth * 3 + tenth * 7, Quantity::from_units(1));
    assert_eq!([memory; 3].into_iter().sum::<Quantity>().to_string(), "3Gi");
    assert_eq!((tenth.units(), tenth.millis(), tiny.millis()), (1, 100, -1));
    assert_eq!((memory * i64::MAX).units(), i64::MAX);
}

#[test]
fn any_quantity_that_parses_survives_printing() {
    let mut random = Rng::with_seed(1);
    let pieces = ["0", "1", "9", "024", "999999999", ".", "-", "+", "e", "E", "i", "m", "n", "Ki", "G", "é"];
    let parsed = (0..50_000).filter_map(|_| noise(&mut random, &pieces, 6).parse::<Quantity>().ok());
    let count = parsed.inspect(|quantity| assert_eq!(quantity.to_string().parse(), Ok(*quantity))).count();
    assert!(count > 1000);
}

#[test]
fn times_are_read_in_any_zone_and_written_in_utc() {
    let cases = [
        ("2030-01-01T00:00:00Z", "2030-01-01T00:00:00Z"),
        ("2030-01-01t02:30:00+02:30", "2030-01-01T00:00:00Z"),
        ("2028-02-28T23:00:00.123456-01:00", "2028-02-29T00:00:00.123Z"),
        ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
    ];
    for (text, written) in cases {
        assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), written);
    }
    for text in ["", "2030-01-01", "2030-01-01T00:00:00", "2030-02-30T00:00:00Z", "2030-01-01T00:00:00+24:00", "1h"] {
        assert!(text.parse::<Timestamp>().is_err(), "{text}");
    }
    assert_eq!((Timestamp::default() + Duration::MAX).to_string(), "9999-12-31T23:59:59.999Z");
}

#[test]
fn a_damaged_time_is_refused_or_survives_printing() {
    let mut random = Rng::with_seed(2);
    for _ in 0..50_000 {
        let mut text = String::from("2030-06-15T12:30:45.5+01:00");
        let start = random.usize(..text.len());
        let end = random.usize(start..=text.len().min(start + 6));
        text.replace_range(start..end, &noise(&mut random, &["0", "9", "-", "+", ":", ".", "Z", "é"], 4));
        if let Ok(time) = text.parse::<Timestamp>() {
            assert_eq!(time.to_string().parse(), Ok(time), "{text}");
        }
    }
}

#[test]
fn generated_names_are_valid_and_distinct() {
    let mut random = Rng::with_seed(3);
    let mut seen = std::collections::BTreeMap::new();
    for _ in 0..20_000 {
        let readable = noise(&mut random, &["a", "Z", "7", "-", ".", "é", "a-long-run-of-letters"], 8);
        let name = names::generate(&readable, &["uid"]);
        assert!(names::is_dns_label(&name) && names::is_generated(&name), "{name}");
        assert_eq!(names::fit(&name), name);
        assert_eq!(*seen.entry(name).or_insert_with(|| readable.clone()), readable);
    }
    assert_ne!(names::generate("a", &["bc", "d"]), names::generate("a", &["b", "cd"]));
}

/// Objects in clusters carry these names, so a new version of the SDK must make the same ones.
#[test]
fn generated_names_never_change() {
    assert_eq!(names::generate("My_Site", &["a-uid"]), "my-site-1sf24d9tcr7k");
}

#[test]
fn selectors_read_the_syntax_of_kubectl() {
    let labels = Labels::from([("team".into(), "web".into()), ("tier".into(), "a".into())]);
    let matches = |text: &str| text.parse::<Selector>().map(|selector| selector.matches(&labels)).ok();
    for text in ["", "team", "team = web, tier in (a, b)", "team==web,!legacy", "absent!=x", "absent notin (x)"] {
        assert_eq!(matches(text), Some(true), "{text}");
    }
    for text in ["absent", "team=", "team=web,tier notin (a)"] {
        assert_eq!(matches(text), Some(false), "{text}");
    }
    for text in ["team: web", "team=web,", "tier in (a", "tier of (a)", "=web", "!team=web"] {
        assert_eq!(matches(text), None, "{text}");
    }
    assert!(serde_json::from_value::<Selector>(json!({"team": "web"})).is_err());
}

#[test]
fn any_selector_that_parses_is_valid() {
    let mut random = Rng::with_seed(4);
    let pieces = ["a", "b/c", "=", "!", ",", " ", " in ", " notin ", "(", ")", "é"];
    let parsed = (0..50_000).filter_map(|_| noise(&mut random, &pieces, 7).parse::<Selector>().ok());
    assert!(parsed.inspect(|selector| assert_eq!(selector.validate(), Ok(()))).count() > 1000);
}

fn document(random: &mut Rng, depth: u8) -> Value {
    let keys = ["a", "b", "c/d", "~", ""];
    match random.u8(..if depth == 0 { 1 } else { 4 }) {
        0 => random.u8(..3).into(),
        1 => (0..random.u8(..4)).map(|_| document(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (keys[random.usize(..keys.len())], document(random, depth - 1))).collect(),
    }
}

#[test]
fn a_patch_applied_gives_the_intended_object() {
    let mut random = Rng::with_seed(5);
    for _ in 0..5000 {
        let [before, after] = [(); 2].map(|()| json!({"spec": document(&mut random, 3)}));
        let operations: json_patch::Patch = serde_json::from_value(json!(Patch::between(&before, &after))).unwrap();
        let (mut patched, mut merged) = (before.clone(), before.clone());
        json_patch::patch(&mut patched, &operations).unwrap();
        json_patch::merge(&mut merged, &merge_patch_between(&before, &after));
        assert_eq!([&patched, &merged], [&after; 2], "from {before}");
    }
}

//! `davit test` and `davit eval`. The guests' own cases show what passes; these show what must not.

use std::fs;

use davit_tests::{Finished, Run, Value, davit, guest, json, repository, scratch};

use crate::{assert_holds, order, witness};

const HEADER: &str = "apiVersion: davit.dev/v1alpha1\nkind: PluginTest\n";

fn test_file(text: &str, flags: &[&str]) -> Finished {
    let dir = scratch();
    fs::write(dir.path().join("cases.yaml"), text).unwrap();
    davit().current_dir(&dir).arg("test").arg(witness()).arg("cases.yaml").args(flags).finish()
}

/// Each case's failure, or null.
fn failures(cases: &[Value]) -> Vec<Value> {
    let named = |case: &Value| {
        let mut case = case.clone();
        case["name"] = "case".into();
        case
    };
    let cases: Value = cases.iter().map(named).collect();
    let finished = test_file(&format!("{HEADER}cases: {cases}"), &["-o", "json"]);
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    assert_eq!(finished.code, Some(i32::from(report["failed"] != 0)));
    report["cases"].as_array().unwrap().iter().map(|case| case["failure"].clone()).collect()
}

fn reconciling(data: &Value, expect: &Value) -> Value {
    json!({"given": {"objects": [order("work", "a", data)]}, "reconcile": {}, "expect": expect})
}

fn admitting(action: &str, expect: &Value) -> Value {
    json!({"admit": {"object": order("judge", "a", &json!({"do": action}))}, "expect": expect})
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let copy = |expect| reconciling(&json!({"do": "copy", "children": "x", "text": "hello"}), &expect);
    let child = json!({"kind": "ConfigMap", "metadata": {"name": "a-x"}, "data": {"text": "bye"}});
    let wrong = [
        (admitting("deny", &json!({"allowed": true})), "the request was denied: not today"),
        (admitting("deny", &json!({"code": 429})), "code:\n- 429\n+ 403"),
        (admitting("deny", &json!({"message": "tomorrow"})), "+ not today"),
        (admitting("deny", &json!({"warnings": ["w"]})), "warnings:"),
        (admitting("deny", &json!({"error": "boom"})), "error:"),
        (admitting("deny", &json!({"called": false})), "called:"),
        (admitting("label", &json!({"patch": []})), "/metadata/labels/seen"),
        (
            admitting("label", &json!({"object": {"metadata": {"labels": {"seen": null}}}})),
            "object.metadata.labels.seen",
        ),
        (copy(json!({"objects": [child]})), "(ConfigMap default/a-x).data.text:\n- bye\n+ hello"),
        (copy(json!({"objects": [{"kind": "ConfigMap", "metadata": {"name": "b"}}]})), "holds no ConfigMap b"),
        (copy(json!({"absent": [{"name": "a-x"}]})), "should be absent"),
        (copy(json!({"absent": [{"kind": "ConfigMpa"}]})), "did you mean `ConfigMap`"),
        (copy(json!({"plan": []})), "plan:"),
        (copy(json!({"plan": null})), "plan:"),
        (json!({"reconcile": {"rounds": 1, "maxRounds": 2}}), "not both"),
        (copy(json!({"writes": 0})), "+ 1 (own ConfigMap default/a-x)"),
        (copy(json!({"failures": [{}]})), "failures:"),
        (copy(json!({"events": []})), "Copied"),
        (copy(json!({"requeueAfter": "1m"})), "- 60s\n+ never"),
        (copy(json!({"metrics": {"copied": 2}})), "metrics.copied"),
        (copy(json!({"logs": ["hi"]})), "no log line"),
        (copy(json!({"state": "1"})), "state:"),
        (copy(json!({"requests": [{}]})), "requests:"),
        (copy(json!({"limits": [{}], "nodeStatus": {}})), "nodeStatus:"),
        (copy(json!({"configured": {"reconcile": {"work": {"enabled": false}}}})), "configured.reconcile.work.enabled"),
        (json!({"reconcile": {}}), "the guest was not called"),
    ];
    let found = failures(&wrong.clone().map(|(case, _)| case));
    for (failure, (case, part)) in found.iter().zip(&wrong) {
        assert_holds(failure.as_str().unwrap_or(&format!("no failure of {case}")), &[part]);
    }
}

#[test]
fn a_guest_that_never_settles_fails_unless_its_rounds_are_counted() {
    let endless = reconciling(&json!({"do": "churn"}), &json!({}));
    let mut counted = reconciling(&json!({"do": "churn"}), &json!({"state": "3", "writes": 3}));
    counted["reconcile"]["rounds"] = 3.into();
    let found = failures(&[endless, counted]);
    assert_holds(found[0].as_str().unwrap(), &["never settles", "own ConfigMap default/a-child"]);
    assert_eq!(found[1], Value::Null);
}

#[test]
fn permissions_and_limits_hold_offline() {
    let limited = |action, limits: Value| {
        let mut case = admitting(action, &json!({}));
        case["given"]["limits"] = limits;
        case
    };
    let found = failures(&[
        reconciling(&json!({"do": "overreach"}), &json!({})),
        json!({"given": {"grants": {}}, "configure": {}}),
        limited("spin", json!({"timeout": "100ms"})),
        limited("hoard", json!({"memory": "32Mi", "timeout": "1m"})),
        limited("hoard", json!({"memory": "34Mi", "timeout": "1m"})),
        admitting("crash", &json!({})),
    ]);
    let text = |index: usize| found[index].as_str().unwrap_or_default();
    assert_holds(text(0), &["not granted: delete Pod a in default"]);
    assert_holds(text(1), &["requests more than it was granted"]);
    assert_holds(text(2), &["did not finish within 100ms"]);
    assert_holds(text(3), &["more than its 32Mi"]);
    assert_eq!(found[4], Value::Null);
    assert_holds(text(5), &["0 peers at 1893456000000", "at witness::crash_on_purpose"]);
}

#[test]
fn children_are_pruned_and_a_strangers_object_is_never_taken() {
    let mut pruning = reconciling(&json!({"do": "copy", "children": "x y", "text": "t"}), &json!({"writes": 2}));
    pruning["then"] = json!([
        {"merge": [order("work", "a", &json!({"children": "x"}))], "expect": {"absent": [{"name": "a-y"}], "writes": 1}},
        {"delete": [{"name": "a"}], "restart": true, "expect": {"absent": [{}], "metrics": {"copied": null}}},
    ]);
    let mut taking = reconciling(&json!({"do": "copy", "children": "x", "text": "t"}), &json!({}));
    taking["given"]["objects"].as_array_mut().unwrap().push(order("none", "a-x", &json!({})));
    let found = failures(&[pruning, taking]);
    assert_eq!(found[0], Value::Null);
    assert_holds(found[1].as_str().unwrap(), &["a write failed: own ConfigMap default/a-x", "did not make it"]);
}

#[test]
fn a_guests_text_stays_text_in_the_terminal_and_in_junit() {
    let dir = scratch();
    let report = dir.path().join("report.xml");
    let mut case = admitting("shout", &json!({"allowed": true}));
    case["name"] = "a <b> & c".into();
    let cases = json!([case, {"name": "passes", "configure": {}}]);
    let finished = test_file(&format!("{HEADER}cases: {cases}"), &["--junit", report.to_str().unwrap()]);
    let xml = fs::read_to_string(report).unwrap();
    assert_holds(&finished.stdout, &["FAIL a <b> & c", "\\u001b[2J", "1 passed, 1 failed"]);
    assert_holds(&xml, &["tests=\"2\" failures=\"1\"", "name=\"a &lt;b&gt; &amp; c\"", "forged&lt;/failure&gt;"]);
    assert!(![finished.stdout, finished.stderr, xml].concat().contains('\x1b'));
}

#[test]
fn a_mistake_in_a_file_is_reported_by_line_and_nothing_passes_by_default() {
    for (body, parts) in [
        ("cases:\n  - name: a\n    configure: {}\n    expect: {alowed: true}\n", ["cases.yaml:6", "`allowed`"]),
        ("cases:\n  - name: a\n    reconcile:\n", ["cases.yaml:4", "`reconcile: {}`"]),
        ("given:\n  objects:\n    - {kind: Pod}\ncases: []\n", ["cases.yaml:5", "no apiVersion"]),
        ("cases:\n  - {name: a, configure: {}, expect: {plan: {$nto: []}}}\n", ["cases.yaml:4", "not an operator"]),
        ("cases: []\n", ["error", "no cases"]),
    ] {
        let finished = test_file(&format!("{HEADER}{body}"), &[]);
        assert_eq!(finished.code, Some(2), "{body}");
        assert_holds(&finished.stderr, &parts);
    }
    let unmatched = test_file(&format!("{HEADER}cases: [{{name: a, configure: {{}}}}]"), &["--filter", "b"]);
    assert_eq!(unmatched.code, Some(2));
}

#[test]
fn eval_prints_a_verdict_and_exits_by_it() {
    let admit = |action: &str, flags: &[&str]| {
        let object = order("judge", "a", &json!({"do": action})).to_string();
        davit().arg("eval").arg(witness()).args(["--admit", "-"]).args(flags).input(&object).finish()
    };
    let denied = admit("deny", &[]);
    assert_eq!((denied.code, denied.stdout.as_str()), (Some(1), "denied (403): not today\n"));
    let patched: Value = serde_json::from_str(&admit("label", &["-o", "json"]).stdout).unwrap();
    let patch = json!([{"op": "add", "path": "/metadata/labels/seen", "value": "yes"}]);
    assert_eq!(patched["calls"][0]["verdict"]["patch"], patch);
    assert_holds(&admit("deny", &["--operation", "delete"]).stdout, &["no hook matches"]);
    let refused = admit("label", &["--settings", "apiToken: 1"]);
    assert_eq!(refused.code, Some(2));
    assert_holds(&refused.stderr, &["settings.apiToken"]);
}

#[test]
fn eval_prints_a_plan_without_the_values_of_secrets() {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"team": "shop"}}});
    let mut eval = davit();
    eval.arg("eval")
        .arg(guest("secret-mirror"))
        .arg("-f")
        .arg(repository("guests/examples/secret-mirror/example.yaml"));
    let plan = eval.args(["-f", "-", "--key", "default/registry"]).input(&namespace.to_string()).succeeds();
    assert_holds(&plan, &["# secrets: Secret default/registry", "own Secret shop/registry", "token: (hidden)"]);
}

/// Replaces one value, somewhere inside this one, with another of any shape.
fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    let inner: Vec<&mut Value> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(inner) {
        Some(inner) if random.u8(..5) > 0 => damage(inner, random),
        _ => *value = random.choice([json!(null), json!(-1), json!("a/b"), json!([1]), json!({"a": []})]).unwrap(),
    }
}

#[test]
fn objects_of_any_shape_fail_their_case_or_pass_it_and_never_crash_the_runner() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut object = order("work", "a", &json!({"do": "copy", "children": "x", "text": "t"}));
    let metadata =
        json!({"finalizers": ["a/b"], "generation": 1, "ownerReferences": [{"uid": "uid-a", "kind": "ConfigMap"}]});
    json_patch::merge(&mut object, &json!({"metadata": metadata, "status": {"a": 1}}));
    let mut damaged = || {
        let mut object = object.clone();
        damage(&mut object, &mut random);
        object
    };
    let case = |_| {
        let steps = json!([{"merge": [damaged()]}, {"delete": [{}]}, {"admit": {"object": damaged()}}]);
        json!({"put": [damaged()], "reconcile": {}, "then": steps})
    };
    let found = failures(&(0..200).map(case).collect::<Vec<_>>());
    assert!(found.len() == 200 && found.iter().any(Value::is_string));
}

//! Recording calls, and replaying them once the cluster is gone.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use davit_tests::{Cluster, Host, Run, Value, davit, eventually, http, json, scratch};

use crate::{admit, asking, assert_holds, order, repacked, witness, witness_plugin};

/// Saves the witness's recordings once there is one for each name, and gives each name's latest file.
fn saved<const N: usize>(host: &Host, folder: &Path, names: [&str; N]) -> [PathBuf; N] {
    eventually("the calls are recorded", || {
        let rows = asking(host, &["recordings", "witness", "-o", "json"]).arg("--save").arg(folder).json();
        let name = |row: &Value| row["subject"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        let files: BTreeMap<_, _> =
            rows.as_array().unwrap().iter().map(|row| (name(row), row["file"].clone())).collect();
        let all = names.iter().map(|name| files.get(*name)?.as_str().map(PathBuf::from)).collect::<Option<Vec<_>>>();
        all.and_then(|all| all.try_into().ok()).ok_or(rows.clone())
    })
}

fn read(recording: &Path) -> Value {
    serde_json::from_slice(&fs::read(recording).unwrap()).unwrap()
}

/// Asserts that the replay gives the recorded bytes and a case that passes, and gives what it printed.
fn replay(recording: &Path) -> String {
    let replayed = davit().arg("replay").arg(recording).arg(witness()).args(["-o", "json"]).json();
    assert_eq!(replayed["result"].to_string(), read(recording)["result"].to_string());
    let case = recording.with_extension("yaml");
    let printed = davit().arg("replay").arg(recording).arg(witness()).arg("--save-case").arg(&case).succeeds();
    davit().arg("test").arg(witness()).arg(&case).succeeds();
    printed
}

#[test]
fn recorded_calls_replay_to_the_same_bytes_after_the_cluster_is_gone_and_hold_no_secret() {
    let dir = scratch();
    let (cluster, token) = (Cluster::start(), "a-token-in-the-settings");
    let maps = cluster.objects("v1/ConfigMap", &cluster.namespace("shop"));
    maps.create(order("none", "peer", &json!({"peer": "yes"})));
    cluster
        .objects("v1/Secret", "shop")
        .create(json!({"metadata": {"name": "vault"}, "data": {"key": "c3dvcmRmaXNo"}}));
    let spec = json!({"record": {"keep": 100, "selected": [{"name": "chosen"}]}, "limits": {"timeout": "20s"}});
    let host = Host::on(&cluster).plugin(witness_plugin(&spec)).start();
    maps.create(order("work", "crash", &json!({"do": "crash"})));
    for name in ["passed-over", "chosen"] {
        maps.create(order("work", name, &json!({"do": "copy", "children": "x", "text": "t"})));
    }
    admit(&host, &order("judge", "denied", &json!({"do": "deny"})));
    let mut new_secret = order("judge", "new", &json!({"key": "c3dvcmRmaXNo"}));
    new_secret["kind"] = "Secret".into();
    admit(&host, &new_secret);
    eventually("the other key has had its call", || maps.exists("passed-over-x"));
    let [crash, chosen, denied, secret] = saved(&host, dir.path(), ["crash", "chosen", "denied", "new"]);
    assert!(!asking(&host, &["recordings", "witness"]).succeeds().contains("passed-over"));
    assert_holds(&asking(&host, &["recordings", "witnes"]).fails(), &["did you mean `witness`"]);
    assert_eq!(host.admin("/recordings?name=witness").code, 404);
    host.interrupt();

    let host =
        Host::on(&cluster).plugin(witness_plugin(&json!({"record": {}, "settings": {"apiToken": token}}))).start();
    maps.create(order("work", "leak", &json!({"do": "leak"})));
    let [leak] = saved(&host, dir.path(), ["leak"]);
    let disguised = |text: &str| text.chars().rev().collect::<String>();
    assert_holds(&host.log(), &[&disguised("c3dvcmRmaXNo"), &disguised(token)]);
    drop((host, cluster));

    assert_holds(&replay(&crash), &["1 peers at", "at witness::crash_on_purpose", "Identical"]);
    assert_holds(&replay(&chosen), &["own ConfigMap shop/chosen-x"]);
    assert_holds(&replay(&denied), &["denied (403): not today"]);
    assert_holds(&replay(&secret), &["The recording lacks: Secret data"]);
    assert_holds(&replay(&leak), &["The recording lacks: Secret data; settings that are credentials"]);
    assert_eq!(read(&crash)["withheld"], Value::Null);
    for file in fs::read_dir(&dir).unwrap() {
        let content = fs::read_to_string(file.unwrap().path()).unwrap();
        for secret in ["c3dvcmRmaXNo", "swordfish", token] {
            assert!(!content.contains(secret) && !content.contains(&disguised(secret)), "{content}");
        }
    }

    let other = repacked(dir.path(), |manifest| manifest["hooks"]["reconcile"][0]["name"] = "renamed".into());
    assert_holds(&davit().arg("replay").arg(&crash).arg(other).fails(), &["has no hook work"]);
    let kept = fs::read(crash.with_extension("yaml")).unwrap();
    davit().arg("replay").arg(&denied).arg(witness()).arg("--save-case").arg(crash.with_extension("yaml")).fails();
    assert_eq!(fs::read(crash.with_extension("yaml")).unwrap(), kept);
}

#[test]
fn only_an_anonymous_requests_reply_is_kept_and_another_module_shows_its_difference() {
    let vendor = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = vendor.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in vendor.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 6\r\n\r\nsesame");
        }
    });
    let grants = json!({"http": [{"host": address, "methods": ["GET"], "plainHttp": true}]});
    let spec = json!({"grants": grants, "record": {"selected": [{"name": "label"}]}, "limits": {"timeout": "20s"}});
    let host = Host::without_cluster().plugin(witness_plugin(&spec)).start();
    for (name, header) in [("open", "accept"), ("signed-in", "authorization")] {
        let data = json!({"do": "call", "url": format!("http://{address}/"), "header": header});
        assert_holds(&admit(&host, &order("judge", name, &data)).to_string(), &["the vendor says sesame"]);
    }
    admit(&host, &order("judge", "label", &json!({"do": "label"})));
    let dir = scratch();
    let [open, signed_in, label] = saved(&host, dir.path(), ["open", "signed-in", "label"]);

    let url = format!("http://127.0.0.1:{}/plugins", host.admin("/operator-port").text.trim());
    assert_eq!(http::get(&url).code, 200);
    assert_eq!(http::send(http::client().build().unwrap().get(&url).header("host", "rebound.example")).code, 404);
    drop(host);

    assert_holds(&replay(&open), &["the vendor says sesame"]);
    let printed = davit().arg("replay").arg(&signed_in).arg(witness()).succeeds();
    assert_holds(&printed, &["The recording lacks: HTTP replies"]);
    assert_eq!(read(&signed_in)["reads"], json!([]));
    assert!(!read(&signed_in).to_string().contains("sesame"));

    let other = repacked(dir.path(), |manifest| manifest["hooks"]["admission"][0]["mutating"] = false.into());
    let differing = davit().arg("replay").arg(label).arg(other).finish();
    assert_eq!(differing.code, Some(1));
    assert_holds(&differing.stdout, &["another module", "-outcome: patched", "+outcome: forbidden"]);
}

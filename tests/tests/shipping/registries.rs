//! `push` and `pull` against the real registry.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use davit_tests::{Registry, Run, Value, json};

use crate::vendor::{PASSWORD, USER, Vendor, assert_says, blob_path, tamper, variant};

#[test]
fn a_push_has_the_cncf_layout_and_comes_back_the_same() {
    let (vendor, registry) = (Vendor::new(), Registry::start());
    let pushed = vendor.push(&registry, "team/a", "one");

    let manifest = vendor.manifest(&format!("{}@{}", pushed.name, pushed.digest));
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"].as_array().unwrap().len(), 1);
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!(manifest["annotations"]["org.opencontainers.image.version"], "1.0.0");
    let config = vendor.oras(&["manifest", "fetch-config", &format!("{}:v1", pushed.name)]);
    let config: Value = serde_json::from_str(&config).unwrap();
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([format!("sha256:{}", pushed.sha256)]));
    assert_says(&config["component"]["exports"].to_string(), "davit:plugin/admission-hook@1.0.0");
    assert_says(&config["component"]["imports"].to_string(), "davit:plugin/reads@1.0.0");

    assert_eq!(vendor.davit(&["pull", &pushed.tagged()]).succeeds().trim(), pushed.pinned());
    assert_eq!(vendor.read("contract-1-0.wasm"), variant("one"));
    vendor.oras(&["pull", "--output", "by-oras", &format!("{}:v1", pushed.name)]);
    assert_eq!(vendor.read("by-oras/contract-1-0.wasm"), variant("one"));
    assert_eq!(vendor.push(&registry, "team/a", "one").digest, pushed.digest, "a second push keeps the digest");
}

#[test]
fn modules_pushed_with_plain_oras_load() {
    let (vendor, registry) = (Vendor::new(), Registry::start());
    vendor.write("a.wasm", variant("oras"));
    vendor.write("README.md", "about");
    for (tag, files) in
        [("bare", &["a.wasm"][..]), ("two", &["README.md", "a.wasm"]), ("typed", &["a.wasm:application/wasm"])]
    {
        let name = format!("{}/a:{tag}", registry.address());
        vendor.oras(&[&["push", &name], files].concat());
        vendor.davit(&["pull", &format!("oci://{name}"), "--out", tag]).succeeds();
        assert_eq!(vendor.read(tag), variant("oras"));
    }
}

#[test]
fn a_failed_pull_says_why_and_leaves_the_old_file() {
    let (vendor, registry) = (Vendor::new(), Registry::start());
    let pushed = vendor.push(&registry, "app", "one");
    vendor.write("out.wasm", "old");
    let pull =
        |reference: &str, more: &[&str]| vendor.davit(&["pull", reference, "--out", "out.wasm"]).args(more).fails();

    assert_says(&pull(&format!("oci://{}:v2", pushed.name), &[]), "does not exist");
    assert_says(&pull(&pushed.tagged(), &["--sha256", &"0".repeat(64)]), &format!("sha256 is {}", pushed.sha256));
    vendor.write("notes.txt", "not a module");
    vendor.oras(&["push", &format!("{}:notes", pushed.name), "notes.txt"]);
    assert_says(&pull(&format!("oci://{}:notes", pushed.name), &[]), "WebAssembly");
    assert_says(&vendor.davit(&["push", "notes.txt", &pushed.tagged()]).fails(), "WebAssembly");
    assert_says(&vendor.davit(&["push", "module.wasm", &pushed.pinned()]).fails(), "give a tag");
    tamper(&blob_path(&registry, &pushed.sha256));
    assert_says(&pull(&pushed.tagged(), &[]), "tampered");
    registry.stop();
    assert_says(&pull(&pushed.tagged(), &[]), &format!("cannot reach {}", registry.address()));
    assert_eq!(vendor.read("out.wasm"), b"old");
}

#[test]
fn the_size_limit_holds_to_the_byte_for_registries_files_and_the_cache() {
    let (vendor, registry) = (Vendor::new(), Registry::start());
    let pushed = vendor.push(&registry, "app", "one");
    let size = variant("one").len();
    for source in [&pushed.pinned(), "module.wasm"] {
        let inspect = |limit: usize| vendor.davit(&["inspect", source, "--max-module-size", &limit.to_string()]);
        assert_says(&inspect(size - 1).fails(), "--max-module-size");
        inspect(size).succeeds();
        assert_says(&inspect(size - 1).fails(), "--max-module-size");
    }
}

#[test]
fn the_cache_serves_a_digest_offline_and_its_faults_cost_only_a_download() {
    let (vendor, mut registry) = (Vendor::new(), Registry::start());
    let pushed = vendor.push(&registry, "app", "one");
    let pull = || vendor.davit(&["pull", &pushed.pinned(), "--out", "out.wasm"]);
    pull().succeeds();

    registry.stop();
    pull().succeeds();
    tamper(&vendor.path(&format!("cache/modules/{}", pushed.sha256)));
    assert_says(&pull().fails(), "cannot reach");

    registry.restart();
    pull().succeeds();
    // No folder can be made beneath a file, not even by root.
    pull().args(["--cache-dir", "module.wasm/cache"]).succeeds();
    assert_eq!(vendor.read("out.wasm"), variant("one"));
}

#[test]
fn a_private_registry_needs_its_ca_and_credentials_from_dockers_file_or_helper() {
    let vendor = Vendor::new();
    let registry = vendor.private_registry();
    let pushed = vendor.push(&registry, "app", "one");
    assert_says(&vendor.davit(&["pull", &pushed.tagged()]).fails(), "--ca-file");

    let answer = json!({"Username": USER, "Secret": PASSWORD});
    let script = format!(
        "#!/bin/sh\nif [ \"$1 $(cat)\" = 'get {}' ]; then echo '{answer}'; else echo credentials not found; exit 1; fi\n",
        registry.address()
    );
    let helper = vendor.write("docker-credential-desk", script);
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    let pull = |config: Value| {
        vendor.write("config.json", config.to_string());
        let mut command = vendor.davit(&["pull", &pushed.tagged(), "--ca-file", "ca.pem"]);
        command.env("PATH", format!("{}:/usr/bin:/bin", vendor.path("").display()));
        command
    };
    let login = |password: &str| json!({"auths": {registry.address(): {"username": USER, "password": password}}});
    assert_says(&pull(json!({})).fails(), "docker login");
    assert_says(&pull(login("wrong")).fails(), "refused the credentials");
    assert_says(&pull(json!({"credsStore": "absent"})).fails(), "docker-credential-absent");
    pull(login(PASSWORD)).succeeds();
    pull(json!({"credsStore": "desk", "auths": {registry.address(): {}}})).succeeds();
    pull(json!({"credsStore": "absent", "credHelpers": {registry.address(): "desk"}})).succeeds();
}

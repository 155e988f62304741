//! What a release holds, checked as its user would.

use std::fs;
use std::path::Path;

use davit_tests::{Run, Value, tool};

use super::{Release, VERSION};

const WITH_KEY: [&str; 2] = ["--key=cosign.pub", "--insecure-ignore-tlog"];

/// The references of the image, the chart and the plugins, in that order.
pub fn references(release: &Release) -> Vec<String> {
    fs::read_to_string(release.path("files/references.txt")).unwrap().lines().map(str::to_owned).collect()
}

pub fn assert_whole_and_signed(release: &Release, architectures: &[&str], plugins: usize) {
    let cosign = |verb: &str| {
        let mut cosign = release.command("cosign");
        cosign.arg(verb).args(WITH_KEY);
        cosign
    };
    cosign("verify-blob").args(["--bundle=files/SHA256SUMS.sigstore.json", "files/SHA256SUMS"]).succeeds();
    let checked = tool("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(release.path("files")).succeeds();
    let files = fs::read_dir(release.path("files")).unwrap().count();
    assert_eq!(checked.lines().count(), files - 2, "all but the checksums and their signature: {checked}");

    let references = references(release);
    assert_eq!(references.len(), 2 + plugins, "{references:?}");
    for reference in &references {
        let (tagged, digest) = reference.split_once('@').unwrap();
        assert!(tagged.starts_with(&release.place()) && tagged.ends_with(VERSION), "{reference}");
        assert_eq!(release.command("oras").args(["resolve", "--plain-http", tagged]).succeeds().trim(), digest);
        cosign("verify").args(["--allow-http-registry", tagged]).succeeds();
    }

    let image = &references[0];
    let index = release.command("oras").args(["manifest", "fetch", "--plain-http", image]).json();
    let mut found: Vec<_> = index["manifests"].as_array().unwrap().iter().map(|one| &one["platform"]).collect();
    found.sort_by_key(|platform| platform["architecture"].to_string());
    assert!(found.iter().map(|platform| &platform["architecture"]).eq(architectures), "{index}");

    cosign("verify-attestation").args(["--allow-http-registry", "--type=spdxjson", image]).succeeds();
    let sbom = fs::read_to_string(release.path(&format!("files/davit-{VERSION}.spdx.json"))).unwrap();
    let sbom: Value = sbom.parse().unwrap();
    for name in ["wasmtime", "rustls", "davit-sdk"] {
        assert!(sbom["packages"].as_array().unwrap().iter().any(|package| package["name"] == name), "{name}");
    }
    let manifests = fs::read_to_string(release.path("files/davit.yaml")).unwrap();
    assert!(manifests.contains(&format!("{}/davit:{VERSION}", release.place())) && !manifests.contains("localhost/"));
}

/// The program needs no newer C library than the manual says, and nothing of the machine that built it.
pub fn assert_portable(program: &Path) {
    let needs = tool("readelf").args(["--dynamic", "--version-info"]).arg(program).succeeds();
    let minor_version = |word: &str| word.strip_prefix("GLIBC_2.")?.parse::<u32>().ok();
    assert_eq!(needs.split_whitespace().filter_map(minor_version).max(), Some(34));
    assert!(!needs.contains("RPATH") && !needs.contains("RUNPATH"), "{needs}");
}

//! What `make release` refuses before it builds or pushes anything.

use std::fs;

use davit_tests::{Run, http};

use super::{Release, VERSION, check_out_tag};

#[test]
fn a_wrong_setting_or_checkout_is_named() {
    let release = Release::prepare();
    let checkout = release.path("checkout");
    check_out_tag(&checkout);
    let check = |name: &str, value: &str| {
        let mut command = release.command("bash");
        command.arg("scripts/release/check").current_dir(&checkout).env(name, value);
        command
    };
    for registry in ["registry.example.com", "oci://localhost:5000/acme/", "ghcr.example/acme/my_davit"] {
        check("REGISTRY", registry).succeeds();
    }
    for (name, value, expected) in [
        ("REGISTRY", "", "set REGISTRY"),
        ("REGISTRY", "acme/davit", "Write it like"),
        ("REGISTRY", "registry.example.com/Acme", "lower case"),
        ("REGISTRY", "https://registry.example.com", "no scheme"),
        ("REGISTRY", "registry.example.com/acme:1", "no tag"),
        ("SIGNING_KEY", "", "set SIGNING_KEY"),
        ("SIGNING_KEY", "absent.key", "cannot read"),
        ("PLAIN_HTTP", "no", "true or false"),
        ("TAG", "v9.0.0", "the tag is v9.0.0"),
    ] {
        let error = check(name, value).fails();
        assert!(error.contains(expected), "{name}={value}: {error}");
    }

    let tag = format!("v{VERSION}");
    fs::write(checkout.join("README.md"), "Edited.").unwrap();
    assert!(check("TAG", &tag).fails().contains("git status"));
    release.command("git").args(["tag", "--delete", &tag]).current_dir(&checkout).succeeds();
    assert!(check("TAG", &tag).fails().contains("has no tag"));
}

#[test]
fn a_key_that_does_not_open_leaves_nothing_unsigned_in_the_registry() {
    let release = Release::prepare();
    assert!(release.publishing_this_build().env("COSIGN_PASSWORD", "wrong").fails().contains("decrypt"));
    let catalog = http::get(&format!("http://{}/v2/_catalog", release.registry.address()));
    assert_eq!(catalog.text.trim(), r#"{"repositories":[]}"#);
}

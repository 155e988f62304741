use std::fs;
use std::path::Path;

use davit_tests::{Authority, Host, HostOptions, Reply, Run, davit, eventually, guest, http, json, scratch};

/// As the kubelet lays out a Secret of cert-manager's.
fn write_issued(folder: &Path, authority: &Authority) {
    let identity = authority.issue(&["127.0.0.1"]);
    for (name, text) in [("ca.crt", authority.pem()), ("tls.crt", identity.certificate), ("tls.key", identity.key)] {
        fs::write(folder.join(name), text).unwrap();
    }
}

fn serving_from(folder: &Path, host: HostOptions) -> HostOptions {
    let host = host.flag("--tls-cert", folder.join("tls.crt")).flag("--tls-key", folder.join("tls.key"));
    host.bundled("no-privileged", json!({}))
}

fn connect(host: &Host, trusted: &Authority, client_authority: Option<&Authority>) -> Reply {
    let mut client = http::client_trusting(&trusted.pem());
    if let Some(identity) = client_authority.map(|authority| authority.issue(&["api-server"])) {
        client =
            client.identity(reqwest::Identity::from_pem((identity.certificate + &identity.key).as_bytes()).unwrap());
    }
    http::send(client.build().unwrap().get(format!("https://127.0.0.1:{}/", host.port())))
}

#[test]
fn certificate_files_are_reloaded_and_damaged_ones_leave_the_last_good_pair() {
    let (folder, old, new) = (scratch(), Authority::generate(), Authority::generate());
    write_issued(folder.path(), &old);
    let host = serving_from(folder.path(), Host::without_cluster()).start();
    assert_eq!(connect(&host, &new, None).code, 0);

    fs::write(folder.path().join("tls.key"), new.issue(&["127.0.0.1"]).key).unwrap();
    host.await_log("the key does not fit");
    assert_ne!(connect(&host, &old, None).code, 0);

    write_issued(folder.path(), &new);
    eventually("the new certificate is served", || connect(&host, &new, None).code != 0);
}

#[test]
fn the_api_server_learns_each_authority_of_an_issued_certificate() {
    let (cluster, folder) = (davit_tests::Cluster::start(), scratch());
    write_issued(folder.path(), &Authority::generate());
    let host = serving_from(folder.path(), Host::on(&cluster)).start();
    let container = json!({"name": "main", "image": "any", "securityContext": {"privileged": true}});
    let pod = json!({"metadata": {"generateName": "probe-"}, "spec": {"containers": [container]}});
    let is_denied = || cluster.objects("v1/Pod", "default").try_create(pod.clone()).is_err_and(|no| no.code == 403);
    eventually("the hook answers", is_denied);

    let next = Authority::generate();
    write_issued(folder.path(), &next);
    eventually("the new certificate is served", || connect(&host, &next, None).code != 0);
    // A new API server has no connection from before the change.
    cluster.restart_api_server();
    eventually("the hook answers under the new authority", is_denied);
}

#[test]
fn client_certificates_can_be_required() {
    let (folder, server, clients) = (scratch(), Authority::generate(), Authority::generate());
    write_issued(folder.path(), &server);
    let client_ca = folder.path().join("clients.crt");
    fs::write(&client_ca, clients.pem()).unwrap();
    let host = serving_from(folder.path(), Host::without_cluster()).flag("--client-ca", &client_ca).start();
    assert_ne!(connect(&host, &server, Some(&clients)).code, 0);
    assert_eq!(connect(&host, &server, None).code, 0);
    assert_eq!(connect(&host, &server, Some(&server)).code, 0);

    fs::write(&client_ca, server.pem()).unwrap();
    eventually("the new authority is trusted", || connect(&host, &server, Some(&server)).code != 0);
    assert_eq!(connect(&host, &server, Some(&clients)).code, 0);
}

#[test]
fn unusable_files_are_named_at_start() {
    let folder = scratch();
    write_issued(folder.path(), &Authority::generate());
    for (certificate, key, complaint) in [
        ("missing.crt", "tls.key", "cannot read --tls-cert missing.crt"),
        ("tls.key", "tls.key", "no PEM certificate"),
        ("tls.crt", "tls.crt", "not an unencrypted PEM private key"),
        ("ca.crt", "tls.key", "the key does not fit"),
    ] {
        let mut run = davit();
        run.current_dir(folder.path()).args(["run", "--no-cluster", "--listen=127.0.0.1:0", "--admin=127.0.0.1:0"]);
        let error =
            run.args(["--tls-cert", certificate, "--tls-key", key, "--plugin"]).arg(guest("no-privileged")).fails();
        assert!(error.contains(complaint), "{error}");
    }
}

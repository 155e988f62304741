use std::net::TcpStream;
use std::thread;

use davit_tests::{Host, eventually, http, json};

/// The API server keeps HTTP/1.1 connections to a pod after the Service has dropped it.
#[test]
fn a_stopping_host_answers_once_more_on_a_kept_connection() {
    let host = Host::without_cluster().bundled("no-privileged", json!({})).start();
    let client = http::client().tls_danger_accept_invalid_certs(true).http1_only().build().unwrap();
    let ask = || http::send(client.get(format!("https://127.0.0.1:{}/", host.port()))).code;
    assert_ne!(ask(), 0);
    thread::scope(|scope| {
        scope.spawn(|| assert!(host.terminate().success()));
        eventually("it stops listening", || TcpStream::connect(("127.0.0.1", host.port())).is_err());
        assert_ne!(ask(), 0);
        assert_eq!(ask(), 0, "the answer told the client to leave");
    });
}

//! `local-cluster COMMAND...` runs a command beside a throwaway control plane, with `KUBECONFIG` set.

use std::env;
use std::process::ExitCode;

use davit_tests::{Cluster, free_port};

fn main() -> std::io::Result<ExitCode> {
    let mut words = env::args().skip(1);
    let Some(program) = words.next() else {
        eprintln!("usage: local-cluster COMMAND [ARGUMENT...]");
        return Ok(ExitCode::from(2));
    };
    // Ctrl-C is for the command, which needs the control plane while it cleans up.
    let _runtime = davit_tests::http::runtime().enter();
    let _ignored = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;

    eprintln!("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let cluster = Cluster::with_controllers();
    let status = std::process::Command::new(program)
        .args(words)
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("KUBECACHEDIR", cluster.kubeconfig().with_file_name("cache"))
        .env("FREE_PORTS", format!("{} {}", free_port(), free_port()))
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

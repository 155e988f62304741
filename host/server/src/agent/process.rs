//! The agent's start, its work and its end.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use davit_cgroup::{Enforcer, Layout};
use davit_cluster::Cache;
use davit_runtime::host::Host;
use davit_runtime::plugin::Plugins;
use tokio::sync::watch;

use super::desired::DesiredState;
use super::hook::Node;
use super::limits;
use super::pods::Tracker;
use super::resources::NodeResources;
use super::runner::Runner;
use super::world::Meters;
use crate::admin::Admin;

/// Everything that runs on one node.
pub struct Agent {
    cache: Cache,
    node: Arc<Node>,
    enforcer: Enforcer,
    resources: NodeResources,
    tracker: Tracker,
}

impl Agent {
    /// Learns what it holds already and which pods there are. It changes nothing.
    pub async fn start(cache: Cache, node: &str, layout: Layout, state_dir: &Path) -> anyhow::Result<Self> {
        tracing::info!(node, "found cgroup {:?}", layout.version());
        let layout = Arc::new(layout);
        let enforcer = Enforcer::open(layout.clone(), state_dir).context("--state-dir")?;
        let resources = NodeResources::read(cache.cluster(), node).await;
        let resources = resources.with_context(|| format!("cannot read the Node {node}; check --node-name"))?;
        let tracker = Tracker::start(&cache, node).await;
        let meters = Arc::new(Meters::start(layout, tracker.pods.clone()));
        let node = Arc::new(Node { name: node.to_owned(), desired: DesiredState::default(), meters });
        Ok(Self { cache, node, enforcer, resources, tracker })
    }

    /// Runs the plugins in `files`, or with none the cluster's. It returns only if it cannot start, and dropping it
    /// leaves everything as it is.
    pub async fn serve(&mut self, host: Arc<Host>, admin_address: SocketAddr, files: &[PathBuf]) -> anyhow::Result<()> {
        let admin = Admin::start(admin_address).await?;
        let plugins = if files.is_empty() {
            Plugins::from_cluster(host, watch::channel(false).1).await?
        } else {
            Plugins::from_files(host, files)?
        };
        admin.tell_of(plugins.clone());
        admin.set_ready(true);
        tracing::info!(admin = %admin_address, "ready");
        let mut runner = Runner::new(plugins, self.node.clone());
        // The writers take a plugin that the desired state lacks to be deleted.
        runner.sync();
        tokio::join!(
            runner.follow(),
            limits::keep(&mut self.enforcer, &self.node.desired, self.tracker.pods.clone()),
            self.resources.keep(&self.cache, &self.node.desired, self.tracker.pods.clone()),
        );
        Ok(())
    }

    /// Restores every limit and withdraws every resource, as if all plugins had been deleted.
    pub async fn restore(&mut self) -> anyhow::Result<()> {
        let nobody = DesiredState::default();
        let pods = self.tracker.pods.borrow().clone();
        limits::enforce(&mut self.enforcer, &nobody, &pods);
        let (_, failed) = self.resources.settle_desired(self.cache.cluster(), &nobody, &pods).await;
        let left: usize = self.enforcer.controlled().values().sum();
        ensure!(!failed, "the Node's resources could not be withdrawn; `davit uninstall` tries again");
        ensure!(left == 0, "{left} limits could not be restored, and last until their pods end");
        tracing::info!("restored all limits and withdrew all resources");
        Ok(())
    }
}

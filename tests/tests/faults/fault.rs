//! The faults. Each begins, lets the users make their edits, and is over when it returns.

use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use davit_tests::*;

use crate::disk::Disk;
use crate::proxy::Counts;
use crate::rig::{Rig, website_crd};
use crate::workload::{Edits, Jobs, WEBSITE};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    PausedLeader,
    FailingRequests,
    ExpiredWatches,
    RbacWithdrawn,
    BrokenCache(ErrorKind),
    ApiServerRestart,
    CrdRemoved,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::Kill,
        Self::PausedLeader,
        Self::FailingRequests,
        Self::ExpiredWatches,
        Self::RbacWithdrawn,
        Self::BrokenCache(ErrorKind::ReadOnlyFilesystem),
        Self::BrokenCache(ErrorKind::StorageFull),
        Self::ApiServerRestart,
        Self::CrdRemoved,
    ];

    /// Plays one round of both workloads under this fault.
    pub fn strike(self, rig: &mut Rig, edits: &mut Edits, jobs: &mut Jobs, random: &mut fastrand::Rng) {
        let leader = rig.leader();
        match self {
            // The users' own requests would fail, so the restart follows on their heels.
            Self::ApiServerRestart => {
                jobs.round();
                edits.round();
                rig.cluster.restart_api_server();
                return;
            }
            Self::PausedLeader => rig.replicas[leader].host.pause(),
            _ => {}
        }
        thread::scope(|scope| {
            scope.spawn(|| jobs.round());
            match self {
                Self::Kill => kill(rig, leader, edits, random),
                Self::PausedLeader => wake_after_takeover(rig, leader, edits),
                Self::FailingRequests => fail_requests(rig, edits, random),
                Self::ExpiredWatches => expire_watches(rig, edits),
                Self::RbacWithdrawn => withdraw_rbac(rig, edits),
                Self::BrokenCache(problem) => break_cache(rig, leader, edits, problem),
                Self::CrdRemoved => remove_crd(rig, edits),
                Self::ApiServerRestart => unreachable!("it was played above"),
            }
        });
    }
}

fn total(rig: &Rig, count: fn(Counts) -> usize) -> usize {
    rig.replicas.iter().map(|replica| count(replica.proxy.counts())).sum()
}

fn kill(rig: &mut Rig, leader: usize, edits: &mut Edits, random: &mut fastrand::Rng) {
    let (host, moment) = (&rig.replicas[leader].host, Duration::from_millis(random.u64(..300)));
    thread::scope(|scope| {
        scope.spawn(|| edits.round());
        // The moment is the fault's own dice roll, not a wait for anything.
        thread::sleep(moment);
        host.kill();
    });
    assert!(!rig.try_eviction("").is_success());
    rig.replicas[leader].host.restart();
}

fn wake_after_takeover(rig: &Rig, leader: usize, edits: &mut Edits) {
    let (sleeper, other) = (&rig.replicas[leader], &rig.replicas[1 - leader]);
    // A write that was already on its way may still arrive. Work that appears during the pause must be left alone.
    let (writes, sites) = (sleeper.proxy.counts().canary_writes, rig.cluster.objects(WEBSITE, "default"));
    sites.create(json!({"metadata": {"generateName": "canary-"}, "spec": {"image": "web", "replicas": 0}}));
    edits.round();
    eventually("the other replica takes over", || other.leads());
    sleeper.host.resume();
    eventually("the sleeper learns that it no longer leads", || !sleeper.leads());
    assert_eq!(sleeper.proxy.counts().canary_writes, writes, "it wrote after it had lost the Lease");
}

fn fail_requests(rig: &Rig, edits: &mut Edits, random: &mut fastrand::Rng) {
    let before = total(rig, |counts| counts.failed);
    for replica in &rig.replicas {
        replica.proxy.fail_requests(Some(random.u64(..)));
        // So that lists fail too.
        replica.proxy.expire_watches();
    }
    edits.round();
    eventually("requests have failed", || total(rig, |counts| counts.failed) >= before + 30);
    for replica in &rig.replicas {
        replica.proxy.fail_requests(None);
    }
}

fn expire_watches(rig: &Rig, edits: &mut Edits) {
    let before = total(rig, |counts| counts.expired_watches);
    for replica in &rig.replicas {
        replica.proxy.mute_watches();
    }
    edits.round();
    eventually("watches have expired", || {
        rig.replicas.iter().for_each(|replica| replica.proxy.expire_watches());
        total(rig, |counts| counts.expired_watches) > before
    });
}

fn withdraw_rbac(rig: &Rig, edits: &mut Edits) {
    let bindings = rig.cluster.objects("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "");
    let (subjects, before) = (bindings.field("test-host", "/subjects"), total(rig, |counts| counts.forbidden));
    bindings.patch("test-host", json!({"subjects": []}));
    edits.round();
    // An open watch outlives the right to it.
    for replica in &rig.replicas {
        replica.proxy.expire_watches();
    }
    eventually("requests are forbidden", || total(rig, |counts| counts.forbidden) >= before + 10);
    bindings.patch("test-host", json!({"subjects": subjects}));
}

fn break_cache(rig: &mut Rig, leader: usize, edits: &mut Edits, problem: ErrorKind) {
    let Some(disk) = Disk::broken(problem, &["secret-mirror", "dedicated-volumes", "kosmos-eviction-guard"]) else {
        skip("needs unshare and user namespaces for a broken cache disk");
        return edits.round();
    };
    // These replicas are local runs, which unlike pods take their webhooks with them when they are asked to stop.
    rig.replicas[leader].host.kill();
    edits.round();
    rig.replicas[leader] = rig.start_replica(Some(&disk.path()));
    rig.replicas[leader].host.await_log("cannot write the compile cache");
    rig.replicas[leader].disk = Some(disk);
}

fn remove_crd(rig: &Rig, edits: &mut Edits) {
    let crds = rig.cluster.objects("apiextensions.k8s.io/v1/CustomResourceDefinition", "");
    edits.round();
    crds.delete("websites.examples.davit.dev");
    eventually("the CRD is gone", || !crds.exists("websites.examples.davit.dev"));
    rig.cluster.apply_file(website_crd());
    edits.restore_sites();
}

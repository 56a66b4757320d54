//! 1,000 releases in ten other clusters, beside the same in one, and with a login each as if there were 1,000.

use std::time::Duration;

use crate::fleet::{self, Readiness, Repairs, names};
use crate::report::{median, row, seconds};
use crate::support::*;
use crate::usage;

const RELEASES: usize = 1000;
const CLUSTERS: usize = 10;
const FROZEN: usize = 2;
const EDITS: usize = 200;
const REST: Duration = Duration::from_secs(30);

/// A hub whose releases are dealt out to the other clusters in turn.
struct Fleet {
    hub: World,
    spokes: Vec<World>,
    /// What each release's spec has beyond its objects.
    places: Vec<Value>,
    releases: Vec<String>,
}

struct Rollout {
    /// From apply until all are Ready.
    seconds: f64,
    operator_seconds: f64,
    mebibytes_at_rest: f64,
    descriptors: usize,
}

impl Fleet {
    fn new(clusters: usize) -> Self {
        let hub = World::alone();
        let spokes: Vec<_> = (0..clusters).map(|_| hub.own_spoke()).collect();
        let place = |(name, spoke): (String, &World)| {
            hub.register(&name, &spoke.login("deployer"), json!({}));
            json!({"cluster": {"secretName": name}})
        };
        let places = names("c", clusters).into_iter().zip(&spokes).map(place).collect();
        Self { hub, spokes, places, releases: names("r", RELEASES) }
    }

    /// The operator shares nothing between logins, so one that sees only its own namespace costs what a cluster would.
    fn with_a_login_for_each() -> Self {
        let hub = World::alone();
        let spoke = hub.own_spoke();
        spoke.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}");
        let namespaces = names("c", RELEASES);
        fleet::in_parallel(&namespaces, |name| {
            spoke.try_apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).unwrap();
            let binding = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "tenant", "namespace": name},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": spoke.namespace}],
            });
            spoke.try_apply(&binding).unwrap();
            hub.register(name, &spoke.login("tenant"), json!({}));
        });
        let place = |name| json!({"cluster": {"secretName": name}, "targetNamespace": name});
        Self {
            hub,
            spokes: vec![spoke],
            places: namespaces.iter().map(place).collect(),
            releases: names("r", RELEASES),
        }
    }

    fn roll_out(&self) -> Rollout {
        let release = |(name, place): (&String, _)| {
            let mut release = fleet::release(&self.hub, name, 1, 0);
            json_patch::merge(&mut release["spec"], place);
            release
        };
        let all: Vec<_> = self.releases.iter().zip(self.places.iter().cycle()).map(release).collect();
        let readiness = Readiness::new(&self.hub);
        // A control plane is busy for a while after its start.
        std::thread::sleep(REST);
        let before = usage::processor_seconds();
        let seconds = seconds(|| {
            fleet::apply_all(&self.hub, &all);
            readiness.until(&self.releases, 0);
        });
        let operator_seconds = usage::processor_seconds() - before;
        fleet::until_idle();
        std::thread::sleep(REST);
        Rollout { seconds, operator_seconds, mebibytes_at_rest: usage::mebibytes(), descriptors: usage::descriptors() }
    }

    fn requests_at_rest(&self) -> usize {
        let (at_home, marks) = (self.hub.mark(), Vec::from_iter(self.spokes.iter().map(World::mark)));
        std::thread::sleep(REST);
        let away = self.spokes.iter().zip(marks).flat_map(|(spoke, mark)| spoke.requests_of("$NS:deployer", mark));
        away.chain(self.hub.requests(at_home)).filter(|request| request.verb != "watch").count()
    }

    /// The frozen clusters' releases are changed meanwhile, so that they have something to wait for.
    fn repairs_beside_frozen(&self) -> f64 {
        let repairs: Vec<_> = self.spokes.iter().map(Repairs::new).collect();
        let placed = self.releases.iter().enumerate().map(|(index, name)| (index % CLUSTERS, name));
        let (frozen, others): (Vec<_>, Vec<_>) = placed.partition(|(cluster, _)| *cluster < FROZEN);
        let time_all = || {
            fleet::in_parallel(&frozen, |(_, name)| {
                self.hub.edit(&format!("TemplateRelease/{name}"), json!({"spec": {"values": {"level": 1}}}));
            });
            let time = |(cluster, name): &(usize, &String)| repairs[*cluster].time_one(&self.spokes[*cluster], name);
            median(&Vec::from_iter(others.iter().take(EDITS).map(time)))
        };
        self.spokes[0].while_frozen(|| self.spokes[1].while_frozen(time_all))
    }
}

/// What the operator takes for each further cluster.
fn memory_row(work: &str, one: &Rollout, many: &Rollout, clusters: usize) {
    let each = (many.mebibytes_at_rest - one.mebibytes_at_rest) / (clusters - 1) as f64;
    let result = format!("{each:.2} MiB, of {:.0} MiB; {} descriptors", many.mebibytes_at_rest, many.descriptors);
    row(work, result, "at most 2 MiB", each <= 2.0);
}

pub fn run() {
    let one = Fleet::new(1).roll_out();
    let fleet = Fleet::new(CLUSTERS);
    let ten = fleet.roll_out();
    let ratio = ten.seconds / one.seconds;
    let result = format!(
        "{:.0} s, of which the operator computes {:.1}; in one other cluster {:.0} s and {:.1}; {ratio:.2} times that",
        ten.seconds, ten.operator_seconds, one.seconds, one.operator_seconds,
    );
    row("1,000 releases in ten other clusters", result, "at most 1.5 times", ratio <= 1.5);
    memory_row("Memory for each further cluster", &one, &ten, CLUSTERS);
    let requests = fleet.requests_at_rest();
    row("At rest with them", format!("{requests} requests beyond watches and the lease"), "none", requests == 0);
    let middle = fleet.repairs_beside_frozen();
    row(
        "Undoing an edit while two clusters are frozen",
        format!("median {middle:.0} ms"),
        "under 50 ms",
        middle < 50.0,
    );
    drop(fleet);
    let apart = Fleet::with_a_login_for_each().roll_out();
    let work = format!("Memory for each of 1,000 logins, Ready after {:.0} s", apart.seconds);
    memory_row(&work, &one, &apart, RELEASES);
}

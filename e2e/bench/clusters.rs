//! 1,000 releases in ten other clusters, beside the same in one.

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
    releases: Vec<String>,
}

impl Fleet {
    fn new(clusters: usize) -> Self {
        let hub = World::alone();
        let spokes: Vec<_> = (0..clusters).map(|_| hub.own_spoke()).collect();
        for (index, spoke) in spokes.iter().enumerate() {
            hub.register(&format!("c{index}"), &spoke.login("deployer"), json!({}));
        }
        Self { hub, spokes, releases: names("r", RELEASES) }
    }

    /// Returns the seconds until all are Ready, and the memory at rest.
    fn roll_out(&self) -> (f64, f64) {
        let release = |(index, name): (usize, &String)| {
            let mut release = fleet::release(&self.hub, name, 1, 0);
            release["spec"]["cluster"] = json!({"secretName": format!("c{}", index % self.spokes.len())});
            release
        };
        let (readiness, all) = (Readiness::new(&self.hub), self.releases.iter().enumerate().map(release));
        let all: Vec<_> = all.collect();
        let time = seconds(|| {
            fleet::apply_all(&self.hub, &all);
            readiness.until(&self.releases, 0);
        });
        fleet::until_idle();
        std::thread::sleep(REST);
        (time, usage::mebibytes())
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

pub fn run() {
    let (time_in_one, memory_in_one) = Fleet::new(1).roll_out();
    let fleet = Fleet::new(CLUSTERS);
    let (time, memory) = fleet.roll_out();
    let result = format!("{time:.0} s; in one other cluster {time_in_one:.0} s; {:.2} times that", time / time_in_one);
    row("1,000 releases in ten other clusters", result, "at most 1.5 times", time <= 1.5 * time_in_one);
    let each = (memory - memory_in_one) / (CLUSTERS - 1) as f64;
    row("Memory for each further cluster", format!("{each:.2} MiB, of {memory:.0} MiB"), "at most 2 MiB", each <= 2.0);
    let requests = fleet.requests_at_rest();
    row("At rest with them", format!("{requests} requests beyond watches and the lease"), "none", requests == 0);
    let middle = fleet.repairs_beside_frozen();
    row(
        "Undoing an edit while two clusters are frozen",
        format!("median {middle:.0} ms"),
        "under 50 ms",
        middle < 50.0,
    );
}

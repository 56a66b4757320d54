//! Releases as people write them: each has a folder of one git repository, and takes values from a shared ConfigMap.

use std::time::{Duration, Instant};

use crate::control_plane::free_port;
use crate::fleet::{self, EDITS_WHILE_DOWN, Readiness, Repairs, SERVICES, names};
use crate::report::{row, seconds};
use crate::support::git::GitServer;
use crate::support::replica::{ask, render_lookups};
use crate::support::*;
use crate::usage;

const SHARED_BYTES: usize = 50_000;

struct Fleet {
    world: World,
    git: GitServer,
    names: Vec<String>,
    metrics_port: u16,
    webhook_port: u16,
}

/// What is compared between fleets of two sizes.
struct Figures {
    install: f64,
    delete: f64,
    peak_mebibytes: f64,
}

pub fn thousand() {
    run(1000);
}

pub fn ten_thousand() {
    let small = run(1000);
    let large = run(10_000);
    let each = (large.peak_mebibytes - small.peak_mebibytes) * 1024.0 / 9000.0;
    row(
        "10,000: memory at the peak",
        format!("{:.0} MiB; {each:.1} KiB for each beyond 1,000", large.peak_mebibytes),
        "under 256 MiB, at most 22 KiB",
        large.peak_mebibytes < 256.0 && each <= 22.0,
    );
    for (work, large, small) in [("installing", large.install, small.install), ("deleting", large.delete, small.delete)]
    {
        let result = format!("{large:.0} s, {:.1} times that for 1,000", large / small);
        row(&format!("10,000: {work}"), result, "at most 12 times", large <= 12.0 * small);
    }
}

fn run(count: usize) -> Figures {
    let mut fleet = Fleet::prepare(count);
    let label = format!("{},000", count / 1000);
    let mut install = 0.0;
    let mut delete = 0.0;
    let peaks = [
        usage::peak_mebibytes(|| install = fleet.install(&label)),
        usage::peak_mebibytes(|| fleet.repair_and_restart(&label)),
        usage::peak_mebibytes(|| fleet.push(&label)),
        usage::peak_mebibytes(|| delete = fleet.delete()),
    ];
    let [installing, restarting, pushing, deleting] = peaks;
    println!(
        "| {label}: the rest | deleted in {delete:.1} s; at most {installing:.0} MiB to install, {restarting:.0} to \
         restart, {pushing:.0} for the commit and {deleting:.0} to delete | | |"
    );
    Figures { install, delete, peak_mebibytes: peaks.into_iter().fold(0.0, f64::max) }
}

impl Fleet {
    fn prepare(count: usize) -> Self {
        let (mut world, git, names) = (World::named("fleet"), GitServer::start(), names("r", count));
        let [metrics_port, webhook_port] = [(); 2].map(|()| free_port().unwrap());
        world.arguments.push(format!("--metrics-address=127.0.0.1:{metrics_port}"));
        world.arguments.push(format!("--webhook-address=127.0.0.1:{webhook_port}"));
        world.start_operator();

        let paths: Vec<_> = names.iter().map(|name| format!("{name}/all.yml")).collect();
        git.commit(&paths.iter().map(|path| (&**path, SERVICES)).collect::<Vec<_>>());
        let line = |number: usize| format!("setting{number:04}: https://service-{number:04}.example.com/api\n");
        world.apply(&config("shared", &(0..SHARED_BYTES / line(0).len()).map(line).collect::<String>()));
        world.apply(&secret("hook", json!({"token": "shared"})));
        Self { world, git, names, metrics_port, webhook_port }
    }

    fn release(&self, name: &str) -> Value {
        let spec = json!({
            "sources": [self.git.source(name)],
            "valuesFrom": [{"configMap": {"name": "shared", "key": "key"}}],
            "values": {"name": name, "count": 1, "level": 0},
            "webhook": {"secretName": "hook"},
        });
        self.world.release_object(name, spec)
    }

    fn install(&self, label: &str) -> f64 {
        let Self { world, names, .. } = self;
        let readiness = Readiness::new(world);
        let releases: Vec<_> = names.iter().map(|name| self.release(name)).collect();
        let mark = world.mark();
        let time = seconds(|| {
            fleet::apply_all(world, &releases);
            readiness.until(names, 0);
        });
        let milliseconds = usage::processor_seconds() * 1000.0 / names.len() as f64;
        fleet::settle(world);
        let requests = fleet::requests_each(world, mark, names.len());
        let result =
            format!("{time:.1} s; {requests:.1} requests and {milliseconds:.0} ms of the operator's processor each");
        row(&format!("{label}: from apply to Ready"), result, "at most 16 requests", requests <= 16.0);
        time
    }

    fn repair_and_restart(&mut self, label: &str) {
        let repairs = Repairs::new(&self.world);
        repairs.until_undone(&self.names[self.names.len() - 1], 0);
        let (median, p99) = fleet::time_repairs(&self.world, &repairs, &self.names);
        let result = format!("median {median:.0} ms, p99 {p99:.0} ms");
        row(&format!("{label}: undoing an edit"), result, "under 25 ms and 250 ms", median < 25.0 && p99 < 250.0);

        let (time, writes) = fleet::restart(&mut self.world, &repairs, &self.names);
        until("all inputs to be checked", || require!(self.checks("hit") >= self.names.len(), "some are not"));
        let renders = self.checks("miss");
        let result =
            format!("{EDITS_WHILE_DOWN} edits undone in {time:.1} s; {renders} renders, {writes} other writes");
        row(&format!("{label}: a restart"), result, "within 30 s, none", time < 30.0 && renders + writes == 0);
    }

    fn checks(&self, result: &str) -> usize {
        render_lookups(&ask(self.metrics_port, "GET /metrics", "").unwrap().1, result)
    }

    fn push(&self, label: &str) {
        let Self { world, git, names, .. } = self;
        let changed = &names[names.len() / 2];
        git.commit(&[(&format!("{changed}/all.yml"), &SERVICES.replace("app:1", "app:2"))]);
        let mark = world.mark();
        let pushed = Instant::now();
        let answer = ask(self.webhook_port, &world.text("POST /hooks/$NS"), "X-Gitlab-Token: shared\r\n").unwrap();
        assert_eq!(answer.0, 202);
        while world.status(changed)["history"][0]["outcome"] != "Healthy" || world.status(changed)["revision"] != 2 {
            assert!(pushed.elapsed() < Duration::from_secs(300), "gave up waiting for {changed}");
            std::thread::sleep(Duration::from_millis(50));
        }
        let time = pushed.elapsed().as_secs_f64();
        world.until_revision(changed, 2);
        fleet::until_idle();

        let writes: Vec<_> = world.requests(mark).into_iter().filter(|request| request.is_write()).collect();
        let statuses = writes.iter().filter(|write| write.uri.contains("/status")).count();
        // Its Deployment, its stored render, its state two or three times, and an Event.
        let own = 6;
        let others = writes.len() - statuses;
        let result = format!("Ready in {time:.1} s; {statuses} statuses and {others} other writes");
        let work = format!("{label}: a commit that changes one");
        if names.len() > 1000 {
            println!("| {work} | {result} | | |");
        } else {
            row(&work, result, "within 5 s, and only its own writes", time < 5.0 && others <= own);
        }
    }

    fn delete(&self) -> f64 {
        let world = &self.world;
        let first = format!("{}?limit=1", world.path("TemplateRelease/"));
        let is_any_left = || {
            let page = world.request(http::Method::GET, &first, "application/json", &Value::Null).unwrap();
            !page["items"][0].is_null()
        };
        seconds(|| {
            fleet::in_parallel(&self.names, |name| world.delete(&format!("TemplateRelease/{name}")));
            while is_any_left() {
                std::thread::sleep(Duration::from_millis(250));
            }
        })
    }
}

//! What happens to workers between jobs. The limits themselves are tested through the commands.

use std::fs;

use super::*;
use crate::engine::{Capabilities, Found, HelmRecord, Key, Namespace, Source};
use crate::fetch::{Disk, Fetcher, Fetching};
use crate::files::Lookup;
use crate::k8s::{ObjectId, Scope};
use crate::sandbox::Size;

struct Closed;

impl Cluster for Closed {
    fn scope(&self, _: &str, _: &str) -> Result<Option<Scope>> {
        Ok(None)
    }

    fn namespace(&self, _: &str) -> Result<Namespace> {
        Ok(Namespace::Forbidden("no rights".into()))
    }

    fn capabilities(&self) -> Result<Capabilities> {
        Ok(Capabilities::default())
    }

    fn find(&self, _: &ObjectId, _: bool) -> Result<Found> {
        Ok(Found::Forbidden("no rights".into()))
    }

    fn look_up(&self, _: &Lookup) -> Result<Found> {
        Ok(Found::Forbidden("no rights".into()))
    }

    fn live(&self, _: &str, _: &ObjectId) -> Result<Found> {
        Ok(Found::Forbidden("no rights".into()))
    }

    fn helm_record(&self, _: &str, _: &str) -> Result<HelmRecord> {
        Ok(HelmRecord::Forbidden)
    }
}

fn pool(size: usize) -> Pool {
    Pool::new(Limits { time: Duration::from_secs(60), memory: Size::mebibytes(256), output: Size::mebibytes(1) }, size)
}

/// Renders one object whose name is this expression, after these statements.
fn name(pool: &Pool, statements: &str, expression: &str) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let template = format!("#@ {statements}\napiVersion: v1\nkind: Secret\nmetadata:\n  name: #@ {expression}\n");
    fs::write(folder.path().join("a.yaml"), template).unwrap();
    let source = Source { root: folder.path().display().to_string(), ..Source::default() };
    let input = Input {
        cluster: None,
        age_keys: None,
        history: Default::default(),
        review: None,
        variables: Vec::new(),
        name: "shop".into(),
        namespace: "team".into(),
        target_namespace: "team".into(),
        sources: vec![source],
        values: Vec::new(),
        pipeline: Default::default(),
        admin_policies: Default::default(),
        key: Key::new("key"),
    };
    let rendered = pool.render(&input, &Fetching::new(Disk, &Fetcher::personal(), pool.limits), &Closed)?;
    Ok(rendered.objects[0].id.name.to_string())
}

fn warm(pool: &Pool) -> Vec<u32> {
    locked(&pool.free).iter().flatten().map(|worker| worker.process.id()).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_stays_warm_and_remembers_nothing() {
    let pool = pool(2);
    assert_eq!(name(&pool, "mine = 'a'", "mine").unwrap(), "a");
    let first = warm(&pool);
    assert!(name(&pool, "pass", "mine").unwrap_err().message().contains("mine"));
    assert_eq!((first.len(), warm(&pool)), (1, first));
}

#[test]
fn the_next_job_runs_after_a_worker_crashed_or_was_killed() {
    let pool = pool(1);
    assert!(name(&pool, "pass", "'a' * 2000000000").unwrap_err().message().contains("memory limit of 256 MiB"));
    assert_eq!(name(&pool, "pass", "'a'").unwrap(), "a");
    locked(&pool.free).iter_mut().flatten().for_each(|worker| drop(worker.stop()));
    assert_eq!(name(&pool, "pass", "'b'").unwrap(), "b");
}

#[test]
fn a_worker_that_got_fat_is_retired() {
    let pool = pool(1);
    assert_eq!(name(&pool, "big = [str(i) * 1000000 for i in range(60)]", "'a'").unwrap(), "a");
    assert!(warm(&pool).is_empty());
}

#[test]
fn more_jobs_than_workers_each_get_their_own_result() {
    let pool = &pool(2);
    std::thread::scope(|scope| {
        for job in 0..6 {
            scope.spawn(move || assert_eq!(name(pool, "pass", &format!("str({job})")).unwrap(), job.to_string()));
        }
    });
    assert_eq!(locked(&pool.free).len(), 2);
}

#[test]
fn a_namespace_that_may_not_be_read_fails_only_a_template_that_needs_it() {
    let pool = pool(1);
    let load = "load('@trel:release', 'release')";
    assert_eq!(name(&pool, load, "release.target.name").unwrap(), "team");
    assert!(name(&pool, load, "release.target.labels").unwrap_err().to_string().contains("no rights"));
}

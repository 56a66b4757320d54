//! Runs a release's own health rules beside its task, so that a slow one delays no repair and no new spec.
//!
//! Each object is read again for its rule, with the release's rights. What an apply returned needs no right to read.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::env::{Env, Shared};
use super::observed::Observation;
use crate::api::TemplateRelease;
use crate::apply::{Health, Judge};
use crate::connection::{Error, Live, Scoped};
use crate::k8s::ObjectId;
use crate::operator::access::Target;
use crate::operator::runtime::Job;

/// A job hands in what it has after this many objects or this long, since each hand-in costs a pass.
const MAX_BATCH: usize = 256;
const MAX_BATCH_TIME: Duration = Duration::from_millis(250);
const MAX_MESSAGE_BYTES: usize = 1024;

/// `None` if the object could not be read, or is gone.
pub type Verdict = (ObjectId, Option<Observation>);

#[derive(Default)]
pub struct Verdicts {
    /// Oldest first. They stay here while their rule runs.
    questions: IndexMap<ObjectId, Question>,
    job: Option<Job<Vec<Verdict>>>,
}

struct Question {
    api_version: String,
    /// The job may have read the object before its last change.
    is_changed: bool,
    /// That change was the release's own, so what the job says is about something else.
    is_rewritten: bool,
}

impl Verdicts {
    pub fn ask(&mut self, id: &ObjectId, api_version: &str, is_rewritten: bool) {
        let question = Question { api_version: api_version.to_owned(), is_changed: true, is_rewritten };
        let question = self.questions.entry(id.clone()).or_insert(question);
        question.is_changed = true;
        question.is_rewritten |= is_rewritten;
    }

    pub fn is_idle(&self) -> bool {
        self.questions.is_empty()
    }

    /// Starts on the oldest questions, unless that is under way.
    pub fn start(&mut self, env: &Env<'_>) {
        if self.job.is_some() || self.is_idle() {
            return;
        }
        let mut batch = Vec::new();
        for (id, question) in self.questions.iter_mut().take(MAX_BATCH) {
            question.is_changed = false;
            question.is_rewritten = false;
            batch.push((id.clone(), question.api_version.clone()));
        }
        let work = Work {
            shared: env.shared.clone(),
            release: env.release.clone(),
            client: env.client.clone(),
            target: env.grant.target(),
        };
        self.job = Some(Job::spawn(env.grant.wake(), async move { Ok(work.run(batch).await) }));
    }

    /// Those that have come in since the last call.
    pub fn collect(&mut self, env: &Env<'_>) -> Vec<Verdict> {
        let Some(result) = self.job.as_mut().and_then(Job::result) else { return Vec::new() };
        self.job = None;
        let mut verdicts = self.accept(result.unwrap_or_default());
        for health in verdicts.iter_mut().filter_map(|(_, found)| found.as_mut()?.health.as_mut()) {
            if let Health::Progressing(why) | Health::Held(why) | Health::Failed(why) = health {
                *why = env.notices.abridge(std::mem::take(why), MAX_MESSAGE_BYTES);
            }
        }
        verdicts
    }

    /// An object that never rests still gets verdicts, and goes to the back for its next.
    fn accept(&mut self, mut verdicts: Vec<Verdict>) -> Vec<Verdict> {
        verdicts.retain(|(id, _)| {
            let Some(question) = self.questions.shift_remove(id) else { return false };
            let counts = !question.is_rewritten;
            if question.is_changed {
                self.questions.insert(id.clone(), question);
            }
            counts
        });
        if self.is_idle() {
            self.questions = IndexMap::new();
        }
        verdicts
    }
}

struct Work {
    shared: Arc<Shared>,
    release: Arc<TemplateRelease>,
    client: Scoped,
    target: Option<Arc<Target>>,
}

impl Work {
    async fn run(self, batch: Vec<(ObjectId, String)>) -> Vec<Verdict> {
        let namespace = self.release.metadata.namespace.as_deref().unwrap_or_default();
        let place = self.shared.judgements.take(namespace).await;
        match &self.target {
            Some(target) => target.unless_slow(place, self.judge_all(namespace, batch)).await,
            None => self.judge_all(namespace, batch).await,
        }
    }

    async fn judge_all(&self, namespace: &str, batch: Vec<(ObjectId, String)>) -> Vec<Verdict> {
        let began = Instant::now();
        let mut verdicts = Vec::new();
        for (id, api_version) in batch {
            let found = Box::pin(self.judge(namespace, &id, &api_version)).await;
            verdicts.push((id, found));
            if began.elapsed() > MAX_BATCH_TIME {
                break;
            }
        }
        verdicts
    }

    async fn judge(&self, namespace: &str, id: &ObjectId, api_version: &str) -> Option<Observation> {
        let live = self.read(id, api_version).await.ok()??;
        let run = |rule, object| self.shared.tools.rule_workers.run(namespace, move |pool| pool.health(rule, object));
        let health = Judge(&self.release.spec.health.rules).health(&self.client, id, &live, run).await;
        Some(Observation::of(&self.client, id, &live, Some(health)))
    }

    async fn read(&self, id: &ObjectId, api_version: &str) -> Result<Option<Live>, Error> {
        match self.client.get(api_version, id).await {
            Err(Error::UnknownKind { .. }) => {
                let served = self.client.discovery().resource_in_any_version(&id.group, &id.kind).await?;
                self.client.get(&served.api_version, id).await
            }
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_counts_unless_the_release_has_written_since_and_any_change_is_judged_again() {
        let ids = ["still", "changed", "rewritten", "unanswered"].map(|name| ObjectId::new("", "ConfigMap", "a", name));
        let mut verdicts = Verdicts::default();
        for id in &ids {
            let started = Question { api_version: "v1".to_owned(), is_changed: false, is_rewritten: false };
            verdicts.questions.insert(id.clone(), started);
        }
        verdicts.ask(&ids[1], "v1", false);
        verdicts.ask(&ids[2], "v1", true);
        let accepted = verdicts.accept(ids[..3].iter().map(|id| (id.clone(), None)).collect());
        assert_eq!(accepted.iter().map(|(id, _)| &*id.name).collect::<Vec<_>>(), ["still", "changed"]);
        let left: Vec<_> = verdicts.questions.keys().map(|id| &*id.name).collect();
        assert_eq!(left, ["unanswered", "changed", "rewritten"]);
    }
}

//! Keeps a set's latest snapshot up to date with its inputs.

use tokio::time::Instant;

use super::env::Env;
use super::ledger::{Ledger, Taken};
use super::members::Members;
use super::snapshot::{Checked, Job};
use crate::api::annotation;
use crate::api::set::Place;
use crate::fetch::Versions;
use crate::operator::inputs::Follower;
use crate::operator::report::NotReady;
use crate::state::set::step::Stage;

#[derive(Default)]
pub struct Inputs {
    follower: Follower<Checked>,
    /// Of the current spec.
    latest: Option<Checked>,
    /// A person has asked for a check, and none has succeeded since.
    is_requested: bool,
}

impl Inputs {
    /// Takes a finished check's result, and starts the next if the inputs may have changed.
    pub fn advance(&mut self, env: &Env<'_>, ledger: &Ledger, members: &Members) {
        let tools = &env.shared.tools;
        let state = ledger.state();
        if self.follower.follow(tools, env.grant, &**env.set, env.template()) {
            let token = env.annotation(annotation::RECONCILE);
            self.is_requested |= token.is_some() && token != state.request.as_ref();
            self.latest = None;
        }
        if let Some(checked) = self.follower.collect(env.template(), |checked| !checked.bases.is_empty()) {
            self.latest = Some(checked);
            self.is_requested = false;
        }
        self.follower.notice_changes();
        // A release has read a file that nobody had, which a commit that was passed over may have changed.
        let has_new_questions = self.latest.as_ref().is_some_and(|latest| {
            let asked = tools.snapshots.count_questions(env.grant.name(), &latest.revision.digest);
            latest.questions.is_some_and(|answered| answered < asked)
        });
        if has_new_questions && !self.follower.is_stale() {
            self.follower.invalidate();
        }
        // A check renders for the members, to learn what they read.
        if members.is_pending {
            return;
        }
        self.follower.start(tools, env.grant, env.template(), |attempt, _| {
            let job = Job {
                attempt,
                grant: env.grant.clone(),
                set: env.set.clone(),
                members: members.all.clone(),
                anywhere: match env.set.spec.is_fleet() {
                    true => Place::Cluster(String::new()),
                    false => Place::Namespace(env.grant.name().namespace.clone()),
                },
                last: self.latest.clone().filter(|_| !has_new_questions),
                target: ledger.taken(state.target()),
                good: ledger.taken(state.good().filter(|good| good.number != state.serial)),
                is_rolled_back: state.progress.stage == Stage::Reverting,
                is_requested: self.is_requested,
            };
            || job.run()
        });
    }

    /// The revision that the inputs call for.
    pub fn latest(&self) -> Option<&Taken> {
        self.latest.as_ref().map(|latest| &latest.revision)
    }

    /// The newest that were checked.
    pub fn versions(&self) -> Option<&Versions> {
        self.latest.as_ref().map(|latest| &latest.versions)
    }

    /// Why the inputs give no snapshot. `None` while that is not yet known for the current spec.
    pub fn outcome(&self) -> Option<Result<(), NotReady>> {
        self.follower.outcome()
    }

    /// Whether nothing in the cluster is known to have changed since the latest snapshot.
    pub fn is_current(&self) -> bool {
        self.latest.is_some() && !self.follower.is_stale()
    }

    pub fn timer(&self) -> Option<Instant> {
        self.follower.timer()
    }
}

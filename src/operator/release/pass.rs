//! One pass over a release whose state is loaded.

use super::admit::Admission;
use super::deployed::Deployed;
use super::env::Env;
use super::prune::prune;
use super::renderer::Renderer;
use super::repair::{Scope, repair};
use super::rollout::roll_out;
use super::{rollback, sequence};
use crate::api::Reason;
use crate::operator::report::NotReady;

/// Every step runs whatever became of those before it, and the first obstacle is what the release reports.
/// `Ok` means Ready, as far as the stored render goes.
pub async fn run(
    env: &Env<'_>,
    deployed: &mut Deployed,
    renderer: &mut Renderer,
    admission: &mut Admission,
) -> Result<(), NotReady> {
    // Config comes first: where one Secret is both config and an input, its change must make one rollout.
    deployed.observe(env);
    renderer.advance(env, deployed.ledger.state());

    let repaired = repair(env, &mut deployed.ledger, &mut deployed.observed, Scope::Settled).await;
    let returned = rollback::if_asked(env, deployed).await;
    let admitted = admission.admit(env, deployed, renderer).await;
    let rolled_out = roll_out(env, deployed, &renderer.check_current()).await;
    // What still waits for its turn in the rollout is kept as it was.
    let held = repair(env, &mut deployed.ledger, &mut deployed.observed, Scope::Pending).await;
    deployed.ask_rules(env);
    sequence::test(env, deployed).await;
    // While a newer render may be on its way, it may want the stale objects back.
    let pruned = if rolled_out.is_ok() && renderer.is_idle() { prune(env, deployed).await } else { Ok(()) };

    returned.and(admitted).and(rolled_out).and(repaired).and(held).and(pruned)?;
    match &deployed.ledger.state().rejected {
        Some(rejected) => Err(NotReady::new(Reason::RolledBack, &rejected.message)),
        None => Ok(()),
    }
}

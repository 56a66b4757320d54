//! Refuses a render whose values break a chart's schema, unless the first release had applied them.

use super::env::Env;
use super::ledger::Ledger;
use crate::api::Reason;
use crate::operator::inputs::Candidate;
use crate::operator::report::NotReady;

/// It must come before the state recognises the render.
pub fn enforce(env: &Env<'_>, ledger: &mut Ledger, candidate: &Candidate, is_fresh: bool) -> Result<(), NotReady> {
    for (subject, problems) in &candidate.schema_violations {
        if ledger.state().is_from_first_release(&candidate.offer) {
            ledger.change_state(|state| state.tolerate(*subject));
        }
        if !ledger.state().tolerates(*subject) {
            return Err(NotReady::new(Reason::RenderFailed, problems));
        }
        if is_fresh {
            let warning = format!("this fails the render once the values or the chart change: {problems}");
            env.notices.add(Reason::RenderWarning, warning);
        }
    }
    Ok(())
}

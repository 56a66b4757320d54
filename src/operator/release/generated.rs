//! What users are told of the values that charts generate. It is pure.

use k8s_openapi::jiff::Timestamp;

use crate::engine::Expiry;
use crate::operator::report::MAX_NAMED;
use crate::state::{Offer, State};
use crate::wording::abridged;

/// Names the keys that keep their live value, but for those that a stored revision has kept too.
pub fn newly_kept(state: &State, offer: &Offer) -> Option<String> {
    let was_kept = |key| state.revisions.iter().filter_map(|old| old.charts.as_ref()).any(|old| old.kept.contains(key));
    let keys: Vec<_> = offer.charts.as_ref()?.kept.iter().filter(|key| !was_kept(key)).collect();
    (!keys.is_empty()).then(|| {
        format!("a chart generates a new value each time; the live one stays for {}", abridged(keys, MAX_NAMED, ", "))
    })
}

fn expiry(state: &State) -> Option<&Expiry> {
    state.current()?.charts.as_ref()?.expiry.as_ref()
}

fn time(seconds: u64) -> Timestamp {
    i64::try_from(seconds).ok().and_then(|seconds| Timestamp::from_second(seconds).ok()).unwrap_or(Timestamp::MAX)
}

pub fn expiry_warning(state: &State, now: Timestamp) -> Option<String> {
    let Expiry { place, at, .. } = expiry(state).filter(|expiry| time(expiry.warn_from) <= now)?;
    let verb = if time(*at) <= now { "expired" } else { "expires" };
    Some(format!(
        "the certificate in {place} {verb} at {}; for a new one, change the Secret's annotation trel.dev/regenerate",
        time(*at)
    ))
}

/// When the warning next changes.
pub fn next_warning(state: &State, now: Timestamp) -> Option<Timestamp> {
    expiry(state).and_then(|expiry| [expiry.warn_from, expiry.at].map(time).into_iter().find(|time| *time > now))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::ChartNotes;
    use crate::state::Revision;

    fn with(notes: ChartNotes) -> State {
        State { revisions: vec![Revision { charts: Some(notes.into()), ..Revision::default() }], ..State::default() }
    }

    #[test]
    fn a_kept_key_is_named_once() {
        let notes =
            |keys: &[&str]| ChartNotes { kept: keys.iter().map(|key| (*key).into()).collect(), ..Default::default() };
        let offer = |keys| Offer { charts: Some(notes(keys).into()), ..Offer::default() };
        assert_eq!(newly_kept(&with(notes(&["a"])), &offer(&["a"])), None);
        assert!(newly_kept(&with(notes(&["a"])), &offer(&["a", "b"])).unwrap().ends_with("stays for b"));
    }

    #[test]
    fn the_warning_begins_before_the_end_and_changes_at_it() {
        let expiry = Some(Expiry { place: "there".into(), at: 200, warn_from: 100 });
        let state = with(ChartNotes { expiry, ..ChartNotes::default() });
        for (now, said, next) in
            [(99, None, Some(100)), (100, Some("expires"), Some(200)), (200, Some("expired"), None)]
        {
            let warning = expiry_warning(&state, time(now));
            assert_eq!(warning.as_ref().and_then(|warning| warning.split(' ').nth(4)), said);
            assert_eq!(next_warning(&state, time(now)), next.map(time));
        }
    }
}

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::engine::Key;
use crate::state::Keys;

#[test]
fn the_status_stays_small_when_a_thousand_namespaces_have_failed_and_drifted() {
    let set = TemplateReleaseSet::new("base", Default::default());
    let key = Keys::new(Key::new("test"));
    let notices = Notices::default();
    let at = Observation { generation: None, time: Default::default() };
    let state: State = serde_json::from_str(include_str!("../../../state/set/fixtures/state-1.json")).unwrap();
    let member = |number| Member::new(Place::Namespace(format!("{number:063}")), Default::default(), 0);
    let members = (0..1000).map(member).collect::<Vec<_>>();
    let mut children = Children::default();
    for Member { key: name, place, .. } in &members {
        let mut release = set.release(place);
        let conditions = &mut release.status.get_or_insert_default().conditions;
        conditions.set_readiness(Reason::RenderFailed, &notices.mask(&"a long cause ".repeat(500)), at);
        conditions.set("Drifted", Some(true), Reason::DriftDetected, &"".into(), at);
        let mut child = Child::new(&key, Arc::new(release));
        child.health = Health::Failed;
        children.by_key.insert(name.clone(), child);
    }
    let report = Report {
        set: &set,
        state: &state,
        members: &members,
        children: &children,
        waves: set.spec.rollout.all_waves(),
        stepped: Stepped { wait: Wait::Nothing, gate_id: String::new(), removal: Removal::None, obstacle: None },
        notices: &notices,
    };
    let mut status = Status::default();
    let (reason, message) = report.describe(&mut status, at);
    status.conditions.set_readiness(reason, &notices.mask(&message), at);
    assert_eq!((status.failed, status.failures.len()), (1000, MAX_FAILURES));
    assert!(status.failures[1].message.starts_with("a long cause"));
    assert!(json!(status).to_string().len() < 10_000, "{}", json!(status));
}

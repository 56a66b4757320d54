use std::sync::Arc;

use super::*;
use crate::engine::Key;

#[test]
fn the_status_stays_small_when_a_thousand_namespaces_have_failed_and_drifted() {
    let (set, key) = (TemplateReleaseSet::new("base", Default::default()), Key::new("test"));
    let state: State = serde_json::from_str(include_str!("../fixtures/state-1.json")).unwrap();
    let member = |number| Member { namespace: format!("{number:063}"), labels: Default::default(), wave: 0 };
    let (members, mut children) = ((0..1000).map(member).collect::<Vec<_>>(), Children::default());
    for Member { namespace, .. } in &members {
        let mut release = set.release(namespace);
        let mut conditions = Conditions(&mut release.status.get_or_insert_default().conditions, None);
        conditions.set_readiness(Reason::RenderFailed, &"a long cause ".repeat(500));
        conditions.set("Drifted", Some(true), Reason::DriftDetected, "");
        let mut child = Child::new(&key, Arc::new(release));
        child.health = Health::Failed;
        children.by_namespace.insert(namespace.clone(), child);
    }
    let view = View {
        set: &set,
        state: &state,
        members: &members,
        children: &children,
        waves: set.spec.rollout.all_waves(),
        wait: Wait::Nothing,
        gate_id: String::new(),
        removal: Removal::None,
        problem: None,
    };
    let (status, _) = Reporter::new(&set).status(&set, Ok(view), Some(Ok(()))).unwrap();
    assert_eq!((status.failed, status.failures.len()), (1000, MOST_FAILURES));
    assert!(status.failures[1].message.starts_with("a long cause"));
    assert!(json!(status).to_string().len() < 10_000, "{}", json!(status));
}

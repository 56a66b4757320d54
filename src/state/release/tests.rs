//! The order of a rollout, and what history keeps.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::api::ReleaseName;
use crate::apply::{Fingerprint, Manifest};
use crate::connection::Live;

/// With other digests, an upgrade would lose the state, write every object or run hooks again. They must never be
/// regenerated.
#[test]
fn what_is_stored_has_the_digests_that_the_first_release_gave_it() {
    let key = Key::new("test");
    let id = ObjectId::new("batch", "Job", "shop", "migrate");
    let job =
        json!({"apiVersion": "batch/v1", "metadata": {"annotations": {"helm.sh/hook": "pre-install,post-install"}}});
    let manifest = Manifest::new(id.clone(), "a.yaml:1".to_owned(), &job.to_string(), &key).unwrap();
    let render = Render::new(vec![manifest]).unwrap();
    let state = State::default().intending(Revision::default(), &render, &key);
    let fields = json!({"manager": "trel/shop/app", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}});
    let live = Live::try_from(json!({"metadata": {"managedFields": [fields]}})).unwrap();
    let stored = json!({
        "object": render.manifests[0].digest,
        "render": render.digest(&key),
        "runs": [state.inventory[&id].wanted, state.inventory[&id].later[0].wanted],
        "owners": Fingerprint::of(&live.meta),
        "name": ReleaseName::new("shop", "app").hash(),
    });
    let first = json!({
        "object": "5a18c5fc1794a709180b7cae",
        "render": "42852dbc7a50651d44eba64b",
        "runs": ["007d9765c9d526c7f4e26a98", "fec6f1f13fc44699306c6d39"],
        "owners": 10048857770376088488_u64,
        "name": "87bf3caf70ce3a93d7e9cec11d317c17",
    });
    assert_eq!(stored, first);
}

/// These ConfigMaps, each given by its name and annotations.
fn render(objects: &[(&str, Value)]) -> Render {
    let key = Key::new("test");
    let manifest = |(name, annotations): &(&str, Value)| {
        let object = json!({"metadata": {"annotations": annotations}}).to_string();
        Manifest::new(ObjectId::new("", "ConfigMap", "shop", name), String::new(), &object, &key).unwrap()
    };
    Render::new(objects.iter().map(manifest).collect()).unwrap()
}

fn intending(state: &State, objects: &[(&str, Value)]) -> State {
    state.intending(Revision::default(), &render(objects), &Key::new("test"))
}

/// Rolls out for as long as nothing waits for `sick`, and lists the steps taken.
fn roll_out(state: &mut State, sick: &str) -> Vec<String> {
    let health = |id: &ObjectId| Some(if id.name == sick { Health::Failed(String::new()) } else { Health::Healthy });
    let mut steps = Vec::new();
    loop {
        let (verb, ids, change): (_, _, fn(&mut Entry)) = match state.next(true, health) {
            Next::Write(ids) => ("write", ids, |entry| entry.pending = false),
            Next::EndHooks(ids) => ("end", ids, Entry::move_on),
            Next::WaitFor(_) | Next::Done => return steps,
        };
        ids.iter().for_each(|id| change(state.inventory.get_mut(id).unwrap()));
        steps.push(format!("{verb} {}", ids.iter().map(|id| &*id.name).collect::<Vec<_>>().join(" ")));
    }
}

#[test]
fn only_what_changed_is_pending_and_what_left_is_stale() {
    let mut state = intending(&State::default(), &[("a", json!({})), ("b", json!({})), ("c", json!({}))]);
    assert_eq!(roll_out(&mut state, ""), ["write a b c"]);
    let mut state = intending(&state, &[("a", json!({})), ("b", json!({"new": ""}))]);
    assert_eq!(roll_out(&mut state, ""), ["write b"]);
    assert_eq!(state.with_role(Role::Stale).map(|(id, _)| &id.name).collect::<Vec<_>>(), ["c"]);
}

#[test]
fn a_change_that_is_taken_back_is_written_again_in_case_it_was_made() {
    let mut first = intending(&State::default(), &[("a", json!({}))]);
    roll_out(&mut first, "");
    let cut_short = intending(&first, &[("a", json!({"new": ""}))]);
    assert_eq!(roll_out(&mut intending(&cut_short, &[("a", json!({}))]), ""), ["write a"]);
}

#[test]
fn hooks_and_waves_run_in_order_and_stop_at_what_is_unhealthy() {
    let objects = [
        ("both", json!({"helm.sh/hook": "pre-install,post-install", "helm.sh/hook-weight": "1"})),
        ("first", json!({"helm.sh/hook": "pre-install"})),
        ("late", json!({"trel.dev/wave": "1"})),
        ("main", json!({})),
        ("other", json!({"helm.sh/hook": "pre-upgrade"})),
    ];
    let all = ["write first", "write both", "end both first", "write main", "write late", "write both", "end both"];
    assert_eq!(roll_out(&mut intending(&State::default(), &objects), ""), all);
    assert_eq!(roll_out(&mut intending(&State::default(), &objects), "main"), all[..4]);
    assert_eq!(roll_out(&mut intending(&State::default(), &objects), "first"), all[..1]);
}

#[test]
fn a_plain_object_has_the_last_word_over_the_hooks_of_its_name() {
    let objects = [
        ("twin", json!({"helm.sh/hook": "pre-install"})),
        ("twin", json!({})),
        ("twin", json!({"helm.sh/hook": "post-install"})),
    ];
    let mut state = intending(&State::default(), &objects);
    let steps = roll_out(&mut state, "");
    assert_eq!(steps, ["write twin", "end twin", "write twin", "end twin", "write twin", "end twin", "write twin"]);
    let (id, entry) = state.with_role(Role::Managed).next().unwrap();
    assert_eq!(entry.wanted, render(&objects).get(id).filter(|it| it.hook().is_none()).unwrap().digest);
}

#[test]
fn history_is_bounded_but_keeps_the_last_healthy_revision() {
    let mut state = intending(&State::default(), &[]);
    state.revisions[0].outcome = Outcome::Healthy;
    let state = (0..8).fold(state, |state, _| intending(&state, &[]));
    assert_eq!(state.revisions.iter().map(|revision| revision.number).collect::<Vec<_>>(), [1, 5, 6, 7, 8, 9]);
}

fn restarted(state: &State, objects: &[(&str, Value)]) -> State {
    let revision = Revision { is_restart: true, outcome: Outcome::Pending, ..state.current().unwrap().clone() };
    state.restarting(revision, &render(objects))
}

#[test]
fn a_restart_runs_no_hook_and_passes_over_none() {
    let objects = |checksum: &str| {
        [("migrate", json!({"helm.sh/hook": "pre-install"})), ("other", json!({})), ("web", json!({"sum": checksum}))]
    };
    let mut settled = intending(&State::default(), &objects("1"));
    roll_out(&mut settled, "");
    assert_eq!(roll_out(&mut restarted(&settled, &objects("2")), ""), ["write web"]);

    let mut blocked = intending(&State::default(), &objects("1"));
    roll_out(&mut blocked, "migrate");
    let mut blocked = restarted(&blocked, &objects("2"));
    assert_eq!(roll_out(&mut blocked, "migrate"), [""; 0]);
    assert_eq!(roll_out(&mut blocked, ""), ["end migrate", "write other web"]);
}

#[test]
fn restarts_do_not_push_the_last_other_render_out_of_history() {
    let mut state = State::default();
    for render in "abbbbbbbbb".bytes() {
        let shown_digest = Some(Digest::of(&Key::new("test"), [[render]]));
        state.push(Revision { shown_digest, outcome: Outcome::Healthy, ..Revision::default() });
    }
    assert_eq!(state.revisions.iter().map(|revision| revision.number).collect::<Vec<_>>(), [1, 6, 7, 8, 9, 10]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    /// Each render gives four objects a version and a wave, or leaves them out. Some rollouts are cut short.
    #[test]
    fn after_any_history_a_rollout_ends_with_the_last_render_and_forgets_no_object(
        renders in prop::collection::vec((prop::array::uniform4(prop::option::of((0..3, -1..2))), any::<bool>()), 1..9),
    ) {
        let mut state = State::default();
        let mut objects = Vec::new();
        for (versions, is_cut_short) in renders {
            let annotations = |(version, wave): (i32, i32)| json!({"v": version, "trel.dev/wave": wave.to_string()});
            let named = ["a", "b", "c", "d"].into_iter().zip(versions);
            objects = named.filter_map(|(name, version)| Some((name, annotations(version?)))).collect();
            let next = intending(&state, &objects);
            prop_assert!(state.inventory.keys().all(|id| next.inventory.contains_key(id)));
            prop_assert!(next.revisions.len() <= HISTORY + 2);
            state = next;
            roll_out(&mut state, if is_cut_short { "a" } else { "" });
        }
        roll_out(&mut state, "");
        let last = render(&objects);
        for (id, entry) in &state.inventory {
            let wanted = (entry.role == Role::Managed).then_some(entry.wanted);
            prop_assert_eq!(wanted, last.get(id).map(|manifest| manifest.digest));
            prop_assert!(!entry.pending);
        }
    }
}

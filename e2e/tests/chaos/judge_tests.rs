//! Made-up logs. Each begins with a sound install, and goes on in a way that the judge must pass or must fault.

use super::judge::judge;
use super::log::Actor::{self, Controller, Operator, Test};
use super::log::{Outcome, Write};
use super::model::*;
use crate::support::{Value, json};

const WEB: &str = "Deployment/halts-0";
const CONFIG: &str = "ConfigMap/halts-0";
const KEPT: &str = "ConfigMap/halts-kept";
const HOOK: &str = "Job/halts-hook";
const ANCHOR: &str = "ConfigMap/halts-anchor";
const RELEASE: &str = "TemplateRelease/halts";
const BASE: &str = "TemplateReleaseSet/base";
const CHILD: &str = "TemplateRelease/base.chaos-a";

/// What it is about, what happens after the install, and the words of the one fault, if there is one.
type Case = (&'static str, fn(&mut Story) -> &mut Story, Option<&'static str>);

#[derive(Default)]
struct Story {
    log: Vec<Write>,
    model: Model,
    time: Time,
}

impl Story {
    fn installed() -> Self {
        let mut render: Render = [CONFIG, KEPT, HOOK, ANCHOR].map(|id| (id.to_owned(), Object::default())).into();
        render.insert(WEB.to_owned(), Object { secret: Some(SECRETS[0]), reads_anchor: true, ..Object::default() });
        let mut story = Self::default();
        for owner in ["halts", SET] {
            story.model.versions.insert(owner, vec![Version { asked: 0.0, generation: 1, render: render.clone() }]);
        }
        story.apply(CONFIG).apply(KEPT).apply(ANCHOR).apply(HOOK).finish_hook().apply(WEB).roll_out().ready(1).wait();
        story
    }

    fn wait(&mut self) -> &mut Self {
        self.time += 60.0;
        self
    }

    fn write(&mut self, actor: Actor, id: &str, mut object: Value) -> &mut Self {
        self.time += 0.1;
        let is_delete = object.is_null();
        let is_status = !object["status"].is_null();
        let life = self.log.iter().filter(|write| write.id == id && write.is_delete).count();
        object["metadata"]["uid"] = format!("{id} {life}").into();
        object["metadata"]["resourceVersion"] = self.log.len().to_string().into();
        object["metadata"]["generation"] = 1.into();
        let (namespace, id, outcome) = (HOME.to_owned(), id.to_owned(), Outcome::Done(object));
        self.log.push(Write {
            began: self.time,
            ended: self.time + 0.01,
            actor,
            namespace,
            id,
            is_delete,
            is_status,
            outcome,
        });
        self
    }

    fn ask(&mut self, change: fn(&mut Render)) -> &mut Self {
        let mut render = self.model.latest("halts").clone();
        change(&mut render);
        let versions = self.model.versions.get_mut("halts").unwrap();
        versions.push(Version { asked: self.time + 0.05, generation: versions.len() as u64 + 1, render });
        self
    }

    fn ask_without_config(&mut self) -> &mut Self {
        self.ask(|render| _ = render.remove(CONFIG))
    }

    fn ask_for_image(&mut self) -> &mut Self {
        self.ask(|render| render.get_mut(WEB).unwrap().number = 2)
    }

    fn rotate(&mut self, secret: &'static str) -> &mut Self {
        self.model.rotations.push(Rotation { at: self.time, namespace: HOME, secret });
        self
    }

    fn away(&mut self, tenant: &'static str) -> &mut Self {
        self.model.absences.push((tenant, Span { from: self.time, to: Time::INFINITY }));
        self
    }

    fn patched(&mut self, actor: Actor, id: &str, patch: Value) -> &mut Self {
        let mut object = self.model.latest("halts")[id].manifest(id);
        json_patch::merge(&mut object, &patch);
        self.write(actor, id, object)
    }

    fn apply(&mut self, id: &str) -> &mut Self {
        self.patched(Operator, id, json!({}))
    }

    fn annotate_pods(&mut self, name: &str) -> &mut Self {
        let annotations = json!({name: self.log.len().to_string()});
        self.patched(Operator, WEB, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
    }

    fn restart(&mut self) -> &mut Self {
        self.annotate_pods("trel.dev/config-checksum")
    }

    fn edit_image(&mut self, actor: Actor) -> &mut Self {
        self.patched(actor, WEB, json!({"spec": {"template": {"spec": {"containers": [{"image": "edited"}]}}}}))
    }

    fn pods(&mut self, generation: u64, all: u64, available: u64) -> &mut Self {
        let status = json!({"observedGeneration": generation, "replicas": all, "updatedReplicas": 1, "availableReplicas": available});
        self.patched(Controller, WEB, json!({"status": status}))
    }

    fn roll_out(&mut self) -> &mut Self {
        self.pods(1, 1, 1)
    }

    fn finish_hook(&mut self) -> &mut Self {
        self.patched(Controller, HOOK, json!({"status": {"succeeded": 1}}))
    }

    fn delete(&mut self, actor: Actor, id: &str) -> &mut Self {
        self.write(actor, id, Value::Null)
    }

    fn report(&mut self, id: &str, revision: u64, version: u64, ready: &str) -> &mut Self {
        let generation = self.model.versions["halts"].len();
        self.write(Operator, id, json!({"status": {
            "revision": revision,
            "history": [{"revision": revision, "occasion": "Upgrade", "sources": [{"name": format!("v{version}")}]}],
            "conditions": [{"type": "Ready", "status": ready, "observedGeneration": generation}],
        }}))
    }

    fn progressing(&mut self, revision: u64) -> &mut Self {
        self.report(RELEASE, revision, revision - 1, "False")
    }

    fn ready(&mut self, revision: u64) -> &mut Self {
        self.report(RELEASE, revision, revision - 1, "True")
    }
}

fn check(cases: &[Case]) {
    for (what, happen, expected) in cases {
        let mut story = Story::installed();
        happen(&mut story);
        let faults = judge(&story.log, &story.model).faults;
        match expected {
            None => assert!(faults.is_empty(), "{what}: {faults:?}"),
            Some(words) => assert!(faults.len() == 1 && faults[0].why.contains(words), "{what}: {faults:?}"),
        }
    }
}

#[test]
fn a_delete_must_be_due() {
    let rendered = Some("in every render");
    check(&[
        ("a prune", |it| it.ask_without_config().delete(Operator, CONFIG).ready(2), None),
        ("a repair follows", |it| it.delete(Operator, CONFIG).apply(CONFIG).ready(1), rendered),
        ("not admitted", |it| it.ask_without_config().delete(Operator, CONFIG).progressing(1), rendered),
        ("not asked for yet", |it| it.delete(Operator, CONFIG).ask_without_config().ready(2), rendered),
        (
            "rolled back",
            |it| it.ask_without_config().progressing(2).report(RELEASE, 3, 0, "False").delete(Operator, CONFIG),
            rendered,
        ),
        (
            "a failing revision",
            |it| {
                it.ask_without_config()
                    .ask(|render| render.get_mut(WEB).unwrap().fails = true)
                    .report(RELEASE, 2, 2, "False")
                    .delete(Operator, CONFIG)
            },
            Some("never healthy"),
        ),
        ("a deleted release", |it| it.delete(Test, RELEASE).delete(Operator, CONFIG), None),
        ("marked", |it| it.delete(Test, RELEASE).delete(Operator, KEPT), Some("to be kept")),
        ("foreign", |it| it.delete(Operator, "ConfigMap/foreign"), Some("no release rendered")),
        ("a hook's earlier run", |it| it.ask_for_image().delete(Operator, HOOK).progressing(2), None),
        ("a hook's current run", |it| it.delete(Operator, HOOK).progressing(1), rendered),
        ("a tenant that left", |it| it.away("chaos-a").delete(Operator, CHILD), None),
        ("a deleted set", |it| it.delete(Test, BASE).delete(Operator, CHILD), None),
        ("another tenant", |it| it.away("chaos-b").delete(Operator, CHILD), Some("had not left")),
    ]);
}

#[test]
fn a_change_of_pods_must_have_a_cause() {
    let needless = Some("for 0 changes");
    check(&[
        ("a changed render", |it| it.ask_for_image().apply(WEB).progressing(2), None),
        ("not admitted", |it| it.ask_for_image().apply(WEB).progressing(1), Some("no render in force")),
        ("a repair", |it| it.edit_image(Test).apply(WEB), None),
        ("an image from nowhere", |it| it.edit_image(Operator), Some("no render in force")),
        ("another field", |it| it.rotate(SECRETS[0]).annotate_pods("other"), Some("no render changed")),
        ("a rotation", |it| it.rotate(SECRETS[0]).restart(), None),
        ("no rotation", |it| it.restart(), needless),
        ("a Secret that it does not read", |it| it.rotate(SECRETS[1]).restart(), needless),
        ("a rotation long past", |it| it.rotate(SECRETS[0]).wait().ready(1).restart(), needless),
        ("twice for one rotation", |it| it.rotate(SECRETS[0]).restart().restart(), Some("2 times for 1")),
        (
            "its own config",
            |it| it.ask(|render| render.get_mut(ANCHOR).unwrap().number = 2).restart().progressing(2),
            None,
        ),
        ("config that it does not read", |it| it.ask_without_config().restart().progressing(2), needless),
    ]);
}

#[test]
fn ready_must_be_true_when_it_is_said() {
    let never = Some("never been applied and healthy");
    check(&[
        ("a rollout", |it| it.ask_for_image().apply(WEB).roll_out().ready(2), None),
        ("not applied", |it| it.ask_for_image().ready(2), never),
        ("healthy only later", |it| it.ask_for_image().apply(WEB).ready(2).roll_out(), never),
        ("an old status", |it| it.ask_for_image().apply(WEB).pods(0, 1, 1).ready(2), never),
        ("an old pod is left", |it| it.ask_for_image().apply(WEB).pods(1, 2, 1).ready(2), never),
        ("an old render", |it| it.ask_for_image().ready(1), Some("another render")),
        ("a running hook", |it| it.apply(HOOK).ready(1), Some("since trel wrote it")),
        ("a lost pod", |it| it.pods(1, 1, 0).ready(1), Some("no longer healthy")),
        ("a fresh disturbance", |it| it.delete(Test, WEB).ready(1), None),
        ("an old disturbance", |it| it.delete(Test, WEB).wait().ready(1), Some("long before")),
        ("a disturbance that it saw", |it| it.edit_image(Test).apply(WEB).ready(1), Some("since trel wrote it")),
        (
            "a set ahead of its release",
            |it| it.away("chaos-b").away("chaos-c").report(CHILD, 1, 0, "False").report(BASE, 1, 0, "True"),
            Some("base.chaos-a was not Ready"),
        ),
    ]);
}

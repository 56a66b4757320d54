//! What the test does to the cluster. Each step notes in the model what it asked for.

use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::model::*;
use crate::support::replica::Replica;
use crate::support::*;

const KINDS: [&str; 4] = ["ConfigMap", "Service", "Deployment", "Deployment"];
/// Few enough that no prune is held.
const NAMES_PER_KIND: u8 = 2;
/// How long the few steps that wait do so at most.
const PAUSE: Duration = Duration::from_secs(4);

/// It is given an owner, and says what it did.
type Step = fn(&mut Chaos, &'static str) -> String;

/// Each with its weight.
const STEPS: [(usize, Step); 15] = [
    (16, Chaos::render_object),
    (9, Chaos::drop_object),
    (3, Chaos::change_anchor),
    (4, Chaos::toggle_hook),
    (3, Chaos::toggle_kept),
    (5, Chaos::fail),
    (11, Chaos::edit),
    (7, Chaos::delete),
    (8, Chaos::rotate),
    (14, Chaos::approve),
    (4, Chaos::roll_back),
    (4, Chaos::join_or_leave),
    (5, Chaos::move_shard),
    (5, Chaos::kill),
    (2, Chaos::let_settle),
];

pub struct Chaos {
    blue: Option<Replica>,
    pub world: World,
    pub other_cluster: Rc<World>,
    pub model: Model,
    random: Rng,
}

/// From `Kind/name` to `Kind/namespace/name`.
pub fn within(namespace: &str, id: &str) -> String {
    id.replacen('/', &format!("/{namespace}/"), 1)
}

impl Chaos {
    pub fn start(seed: u64) -> Self {
        let (world, other_cluster) = (World::named(HOME), Rc::new(World::named(HOME)));
        world.register(AWAY, &other_cluster.login("deployer"), json!({}));
        for name in SECRETS {
            other_cluster.apply(&secret(name, json!({"key": "first"})));
        }
        let mut chaos =
            Self { blue: None, world, other_cluster, model: Model::default(), random: Rng::with_seed(seed) };
        chaos.world.start_operator();
        chaos.restart_blue();
        chaos.world.tenant("a", json!({"stage": "canary"}));
        chaos.world.tenant("b", json!({}));
        chaos.world.tenant("c", json!({}));
        for namespace in TENANTS.into_iter().chain([HOME]) {
            for name in SECRETS {
                let manifest = secret(name, json!({"key": "first"}));
                chaos.world.apply(&with(&manifest, json!({"metadata": {"namespace": namespace}})));
            }
        }
        for owner in OWNERS {
            let web = Object { number: 1, secret: Some(SECRETS[0]), reads_anchor: true, ..Object::default() };
            chaos.publish(owner, [(anchor(owner), Object::default()), (format!("Deployment/{owner}-0"), web)].into());
        }
        chaos
    }

    pub fn step(&mut self) -> String {
        let weighted: Vec<_> = STEPS.iter().flat_map(|(weight, step)| std::iter::repeat_n(*step, *weight)).collect();
        let step = self.pick(&weighted);
        let owner = self.pick(&OWNERS);
        let done = step(self, owner);
        // Not a wait for anything: it spreads the next step over the phases of the operator's work.
        let longest = self.pick(&[40, 600]);
        std::thread::sleep(Duration::from_millis(self.random.u64(..longest)));
        done
    }

    /// No step lets the cluster decide how often this is called, so a seed always gives the same steps.
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn publish(&mut self, owner: &'static str, render: Render) {
        let versions = self.model.versions.entry(owner).or_default();
        let manifests: Vec<_> = render.iter().map(|(id, object)| object.manifest(id).to_string()).collect();
        let sources =
            json!([{"name": format!("v{}", versions.len()), "inline": {"all.yaml": manifests.join("\n---\n")}}]);
        let object = match owner {
            SET => self.world.set_object(json!({
                "template": {"spec": {"sources": sources}},
                "rollout": {"onFailure": "Rollback", "waves": [
                    {"name": "canary", "selector": {"matchLabels": {"stage": "canary"}}},
                    {"name": "rest", "approval": "Manual", "maxConcurrent": 1},
                ]},
            })),
            "reverts" => self.world.release_object(owner, json!({"sources": sources, "onFailure": "Rollback"})),
            "manual" => self.world.release_object(owner, json!({"sources": sources, "approval": "Manual"})),
            AWAY => self.world.release_object(owner, json!({"sources": sources, "cluster": {"secretName": AWAY}})),
            _ => self.world.release_object(owner, json!({"sources": sources})),
        };
        let asked = now();
        let applied = until("the spec to be taken", || self.world.try_apply(&object));
        versions.push(Version { asked, generation: applied["metadata"]["generation"].as_u64().unwrap(), render });
    }

    /// Every change also takes back a failing image.
    pub fn change(&mut self, owner: &'static str, change: impl FnOnce(&mut Render)) {
        let mut render = self.model.latest(owner).clone();
        for object in render.values_mut() {
            object.fails = false;
        }
        change(&mut render);
        self.publish(owner, render);
    }

    fn patch(&self, object: &str, patch: Value) {
        until(object, || self.world.try_patch("kubectl-edit", &self.world.path(object), &patch));
    }

    fn cluster_of(&self, owner: &str) -> &World {
        if owner == AWAY { &self.other_cluster } else { &self.world }
    }

    fn any_id(&mut self, owner: &str) -> String {
        format!("{}/{owner}-{}", self.pick(&KINDS), self.random.u8(..NAMES_PER_KIND))
    }

    fn render_object(&mut self, owner: &'static str) -> String {
        let id = self.any_id(owner);
        let object = Object { number: self.random.u16(1..4), wave: self.pick(&[0, 0, 1, 2]), ..Object::default() };
        let secret = self.pick(&[None, Some(SECRETS[0]), Some(SECRETS[1])]);
        let reads_anchor = self.random.bool();
        let object = if id.starts_with("Deployment/") { Object { secret, reads_anchor, ..object } } else { object };
        let done = format!("render {id} as {object:?}");
        self.change(owner, |render| _ = render.insert(id, object));
        done
    }

    fn drop_object(&mut self, owner: &'static str) -> String {
        let mut ids: Vec<_> = self.model.latest(owner).keys().cloned().collect();
        ids.retain(|id| *id != anchor(owner));
        if ids.is_empty() {
            return self.render_object(owner);
        }
        let id = self.pick(&ids);
        self.change(owner, |render| _ = render.remove(&id));
        format!("drop {id}")
    }

    /// To a value that it never had, so the render is new even after a rollback.
    pub fn change_anchor(&mut self, owner: &'static str) -> String {
        let number = self.model.versions[owner].len() as u16;
        self.change(owner, |render| _ = render.insert(anchor(owner), Object { number, ..Object::default() }));
        format!("change {}", anchor(owner))
    }

    fn toggle(&mut self, owner: &'static str, id: String) -> String {
        if self.model.latest(owner).contains_key(&id) {
            self.change(owner, |render| _ = render.remove(&id));
            return format!("drop {id}");
        }
        let object = Object { number: self.random.u16(1..4), ..Object::default() };
        self.change(owner, |render| _ = render.insert(id.clone(), object));
        format!("render {id}")
    }

    fn toggle_hook(&mut self, owner: &'static str) -> String {
        self.toggle(owner, format!("Job/{owner}-hook"))
    }

    fn toggle_kept(&mut self, owner: &'static str) -> String {
        self.toggle(owner, format!("ConfigMap/{owner}-kept"))
    }

    fn fail(&mut self, owner: &'static str) -> String {
        let owner = self.pick(&[owner, "reverts"]);
        let id = format!("Deployment/{owner}-{}", self.random.u8(..NAMES_PER_KIND));
        // What goes with a failing revision must not be pruned.
        let dropped = self.any_id(owner);
        self.change(owner, |render| {
            render.remove(&dropped);
            render.entry(id.clone()).or_default().fails = true;
        });
        // Otherwise the next change would nearly always come before the rollback.
        if self.random.bool() {
            self.let_settle(owner);
        }
        format!("give {id} a failing image, and drop {dropped}")
    }

    fn any_namespace(&mut self, owner: &str) -> &'static str {
        if owner == SET { self.pick(&TENANTS) } else { HOME }
    }

    /// It may not be there yet, or just have been deleted. Hooks are left alone, since they are never repaired.
    fn any_rendered(&mut self, owner: &str) -> String {
        let ids: Vec<_> = self.model.latest(owner).keys().filter(|id| !is_hook(id)).cloned().collect();
        within(self.any_namespace(owner), &self.pick(&ids))
    }

    fn edit(&mut self, owner: &'static str) -> String {
        let object = self.any_rendered(owner);
        // What is added while a hook runs is taken for the hook's, and stays.
        let has_had_hook = self.model.versions[owner].iter().flat_map(|it| it.render.keys()).any(|id| is_hook(id));
        let may_add = !has_had_hook || self.reason(owner).as_deref() == Some("Healthy");
        let (patch, content_type) = match (self.random.u8(..5), object.split_once('/').unwrap().0) {
            (0, _) if may_add => (json!({"metadata": {"labels": {"added": "by-hand"}}}), "merge"),
            (1, _) => (json!({"metadata": {"labels": null}}), "merge"),
            (2, "ConfigMap") => (json!({"data": null}), "merge"),
            (_, "ConfigMap") if may_add => (json!({"data": {"key": "edited", "added": "by-hand"}}), "merge"),
            (_, "ConfigMap") => (json!({"data": {"key": "edited"}}), "merge"),
            (_, "Service") => (json!({"spec": {"ports": [{"name": "http", "port": 9999}]}}), "merge"),
            (2, _) => (json!({"spec": {"replicas": 2}}), "merge"),
            _ => (json!([{"op": "replace", "path": IMAGE, "value": "edited"}]), "json"),
        };
        let path = format!("{}?fieldManager=kubectl-edit", self.world.path(&object));
        let result = self.cluster_of(owner).request(
            http::Method::PATCH,
            &path,
            &format!("application/{content_type}-patch+json"),
            &patch,
        );
        format!("edit {object} with {patch}: {}", result.is_ok())
    }

    fn delete(&mut self, owner: &'static str) -> String {
        let object = self.any_rendered(owner);
        format!("delete {object}: {}", self.cluster_of(owner).try_delete(&object).is_ok())
    }

    fn rotate(&mut self, owner: &'static str) -> String {
        let namespace = self.any_namespace(owner);
        let secret = self.pick(&SECRETS);
        self.model.rotations.push(Rotation { at: now(), namespace, secret });
        let value = self.model.rotations.len().to_string();
        self.patch(&format!("Secret/{namespace}/{secret}"), json!({"stringData": {"key": value}}));
        // The judge tells Secrets apart by their namespaces and names alone.
        if namespace == HOME {
            self.other_cluster.edit(&format!("Secret/{secret}"), json!({"stringData": {"key": value}}));
        }
        format!("rotate {namespace}/{secret}")
    }

    fn approve(&mut self, _: &'static str) -> String {
        let owner = self.pick(&["manual", SET]);
        format!("approve {owner}: {}", self.approve_plan(owner))
    }

    /// Returns whether there was one.
    pub fn approve_plan(&self, owner: &str) -> bool {
        let id = self.world.field(&resource(owner), "/status/plan/id");
        if !id.is_null() {
            self.patch(&resource(owner), json!({"metadata": {"annotations": {"trel.dev/approve": id}}}));
        }
        !id.is_null()
    }

    fn roll_back(&mut self, owner: &'static str) -> String {
        let back = self.random.usize(1..3);
        let status = self.world.field(&resource(owner), "/status");
        let to = if owner == SET { &status["goodRevision"] } else { &status["history"][back]["revision"] };
        if to.is_null() {
            return format!("roll {owner} back: false");
        }
        let wish = format!("{to}/{}", status["revision"]);
        self.patch(&resource(owner), json!({"metadata": {"annotations": {"trel.dev/rollback": wish}}}));
        format!("roll {owner} back: {wish}")
    }

    fn join_or_leave(&mut self, _: &'static str) -> String {
        let tenant = self.pick(&TENANTS[1..]);
        let joins = !self.model.is_member(tenant);
        let from = now();
        self.patch(
            &format!("Namespace/{tenant}"),
            json!({"metadata": {"labels": {"tenant-of": joins.then_some(HOME)}}}),
        );
        if joins {
            self.model.absences.iter_mut().rfind(|(absent, _)| *absent == tenant).unwrap().1.to = now();
            return format!("{tenant} joins");
        }
        self.model.absences.push((tenant, Span { from, to: Time::INFINITY }));
        format!("{tenant} leaves")
    }

    fn move_shard(&mut self, owner: &'static str) -> String {
        let is_blue = self.world.field(&resource(owner), "/metadata/labels/trel.dev~1shard") == "blue";
        let shard = (!is_blue).then_some("blue");
        self.patch(&resource(owner), json!({"metadata": {"labels": {"trel.dev/shard": shard}}}));
        format!("move {owner} to the shard {}", shard.unwrap_or("default"))
    }

    fn restart_blue(&mut self) {
        // The old one must be dead before the new one takes the Lease under its name.
        self.blue = None;
        self.blue = Some(self.world.replica("blue", &["--shard=blue"]));
    }

    fn kill(&mut self, _: &'static str) -> String {
        if self.random.bool() {
            self.restart_blue();
            return "kill the operator of the shard blue".to_owned();
        }
        self.world.restart_operator();
        "kill the operator of the default shard".to_owned()
    }

    /// The reason of Ready, if it is about the current generation.
    pub fn reason(&self, owner: &str) -> Option<String> {
        let object = self.world.get(&resource(owner))?;
        let ready = object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready")?;
        let reason = ready["reason"].as_str()?.to_owned();
        (ready["observedGeneration"] == object["metadata"]["generation"]).then_some(reason)
    }

    fn let_settle(&mut self, owner: &'static str) -> String {
        let start = Instant::now();
        until("an outcome", || {
            self.approve_plan(owner);
            let reason = self.reason(owner);
            let is_busy = matches!(reason.as_deref(), None | Some("Progressing" | "AwaitingApproval"));
            ensure!(!is_busy || start.elapsed() > PAUSE, "it has {reason:?}");
            Ok(format!("let {owner} settle: {reason:?}"))
        })
    }

    pub fn restart_api_server(&mut self) -> String {
        // So that the operator has work in hand.
        let owner = self.pick(&OWNERS);
        let done = self.render_object(owner);
        let from = now();
        self.world.restart_api_server();
        self.model.outages.push(Span { from, to: now() });
        format!("{done}, and kill the API server")
    }

    /// Its release is changed before and meanwhile, and an operator dies too.
    pub fn stop_other_cluster(&mut self) -> String {
        let before = self.render_object(AWAY);
        let from = now();
        let meanwhile = self.other_cluster.clone().without_api_server(|| {
            self.world.until_blocked(AWAY, "ClusterUnreachable", &[]);
            let steps: [Step; 4] = [Self::drop_object, Self::kill, Self::render_object, Self::let_settle];
            steps.map(|step| step(self, AWAY))
        });
        self.model.outages.push(Span { from, to: now() });
        format!("{before}, stop the other cluster, {}, and start it again", meanwhile.join(", "))
    }
}

//! Plays whole rollouts against a model of the namespaces, and checks every step.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TICK: i64 = 10;

/// What happens between two steps. An index is taken modulo the number of members.
#[derive(Clone, Debug)]
enum Event {
    Settle(usize),
    Lapse(usize),
    Appear(usize),
    Pause(bool),
    Approve,
    Tick,
}

#[derive(Clone, Debug)]
struct Model {
    waves: Vec<Wave>,
    members: Vec<Member>,
    /// The members in which the latest revision fails.
    breaks: Vec<bool>,
    has_good: bool,
    rolls_back: bool,
    is_paused: bool,
    progress: Progress,
    now: i64,
    approved: Vec<usize>,
    /// For each wave, since when the steps have seen it and all before it Ready.
    healthy_since: Vec<Option<i64>>,
    wait: Wait,
}

impl Model {
    fn new(waves: Vec<Wave>, members: &[(usize, bool)], has_good: bool, rolls_back: bool) -> Self {
        let on = if has_good { On::Good } else { On::Nothing };
        Self {
            members: members
                .iter()
                .map(|(wave, _)| Member { wave: wave % waves.len(), on, health: Health::Ready })
                .collect(),
            breaks: members.iter().map(|(_, breaks)| *breaks).collect(),
            healthy_since: vec![None; waves.len()],
            waves,
            has_good,
            rolls_back,
            is_paused: false,
            progress: Progress::default(),
            now: 0,
            approved: Vec::new(),
            wait: Wait::Nothing,
        }
    }

    fn happen(&mut self, event: &Event) {
        let count = self.members.len();
        match *event {
            Event::Settle(index) => {
                let member = &mut self.members[index % count];
                let breaks = self.breaks[index % count];
                member.health = if breaks && member.on == On::Target { Health::Failed } else { Health::Ready };
            }
            Event::Lapse(index) => self.members[index % count].health = Health::Changing,
            Event::Appear(wave) => {
                self.members.push(Member { wave: wave % self.waves.len(), on: On::Nothing, health: Health::Ready });
                self.breaks.push(false);
            }
            Event::Pause(is_paused) => self.is_paused = is_paused,
            Event::Approve => self.approved.extend((self.wait == Wait::Approval).then_some(self.progress.wave)),
            Event::Tick => self.now += TICK,
        }
    }

    fn step(&mut self) {
        let situation = Situation {
            waves: &self.waves,
            members: &self.members,
            has_good: self.has_good,
            rolls_back: self.rolls_back,
            is_paused: self.is_paused,
            is_certain: true,
            has_approval: self.approved.contains(&self.progress.wave),
            now: self.now,
        };
        let step = next(&situation, self.progress);
        for (wave, since) in self.healthy_since.iter_mut().enumerate() {
            let is_healthy = self.members.iter().all(|member| member.wave > wave || member.is_done());
            *since = is_healthy.then_some(since.unwrap_or(self.now));
        }
        self.check_passed_waves(&step);
        step.moves.iter().for_each(|(index, to)| self.check_move(self.members[*index], *to, step.progress.stage));

        // What is proven goes to a new namespace at once, outside the limit.
        let is_proven = |to| to == On::Good || step.progress.stage == Stage::Complete;
        let (new, changes): (Vec<_>, Vec<_>) =
            step.moves.into_iter().partition(|(index, to)| self.members[*index].on == On::Nothing && is_proven(*to));
        for (index, to) in changes {
            assert!(!self.is_paused, "a change while paused");
            let wave = self.members[index].wave;
            self.members[index] = Member { wave, on: to, health: Health::Changing };
            let is_changing = |other: &&Member| (other.wave, other.on, other.health) == (wave, to, Health::Changing);
            assert!(self.members.iter().filter(is_changing).count() <= self.waves[wave].limit, "too many at once");
        }
        for (index, to) in new {
            (self.members[index].on, self.members[index].health) = (to, Health::Changing);
        }
        self.progress = step.progress;
        self.wait = step.wait;
    }

    fn check_passed_waves(&self, step: &Step) {
        for wave in self.progress.wave..step.progress.wave {
            let since = self.healthy_since[wave].expect("a wave passed while it was not healthy");
            let is_empty = self.members.iter().all(|member| member.wave != wave);
            assert!(is_empty || self.now - since >= self.waves[wave].soak, "a soak was cut short");
        }
    }

    fn check_move(&self, member: Member, to: On, stage: Stage) {
        match (to, stage) {
            (On::Target, Stage::Complete) => {}
            (On::Target, _) => {
                assert_eq!((self.progress.stage, stage), (Stage::Rolling, Stage::Rolling), "a change after a halt");
                assert!(self.members.iter().all(|other| other.wave >= member.wave || other.is_done()), "too early");
                assert!(self.members.iter().all(|other| (other.on, other.health) != (On::Target, Health::Failed)));
                let has_passed = member.wave < self.progress.wave;
                assert!(has_passed || !self.waves[member.wave].is_gated || self.approved.contains(&member.wave));
            }
            _ => assert!(self.has_good && (member.on == On::Nothing || self.rolls_back && stage == Stage::Reverting)),
        }
    }

    /// Lets everything settle, and approves what is asked, until nothing more happens.
    fn finish(&mut self) {
        self.is_paused = false;
        for _ in 0..3 * self.members.len() + 8 * self.waves.len() {
            (0..self.members.len()).for_each(|index| self.happen(&Event::Settle(index)));
            [Event::Approve, Event::Tick].iter().for_each(|event| self.happen(event));
            self.step();
        }
    }

    fn all_on(&self, on: On) -> bool {
        self.members.iter().all(|member| member.on == on)
    }
}

fn models() -> impl Strategy<Value = Model> {
    let wave = (1..4_usize, 0..4_i64, prop::bool::weighted(0.3));
    let wave = wave.prop_map(|(limit, ticks, is_gated)| Wave { limit, soak: ticks * TICK, is_gated });
    let members = prop::collection::vec((0..12_usize, prop::bool::weighted(0.08)), 1..14);
    (prop::collection::vec(wave, 1..5), members, any::<bool>(), any::<bool>())
        .prop_map(|(waves, members, has_good, rolls_back)| Model::new(waves, &members, has_good, rolls_back))
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        20 => (0..64_usize).prop_map(Event::Settle),
        2 => (0..64_usize).prop_map(Event::Lapse),
        1 => (0..12_usize).prop_map(Event::Appear),
        1 => prop::bool::weighted(0.3).prop_map(Event::Pause),
        2 => Just(Event::Approve),
        4 => Just(Event::Tick),
    ];
    prop::collection::vec(event, 0..150)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_step_keeps_to_the_waves_and_every_rollout_ends(mut model in models(), events in events()) {
        for event in &events {
            model.step();
            model.happen(event);
        }
        model.finish();
        prop_assert_eq!(model.wait, Wait::Nothing);
        let can_fail = model.breaks.contains(&true) || model.progress.interruptions == MAX_INTERRUPTIONS;
        match model.progress.stage {
            Stage::Rolling => prop_assert!(false, "it has not ended"),
            Stage::Complete => prop_assert!(model.all_on(On::Target) && !model.breaks.contains(&true)),
            Stage::Halted => prop_assert!(can_fail && !(model.rolls_back && model.has_good)),
            Stage::Reverting => prop_assert!(can_fail && model.all_on(On::Good)),
        }
    }
}

#[test]
fn a_namespace_that_keeps_interrupting_the_soak_halts_the_rollout() {
    let wave = Wave { limit: 1, soak: 100 * TICK, is_gated: false };
    let mut model = Model::new(vec![wave; 2], &[(0, false), (1, false)], true, false);
    model.step();
    for _ in 0..MAX_INTERRUPTIONS {
        assert_eq!(model.progress.stage, Stage::Rolling);
        for event in [Event::Settle(0), Event::Tick, Event::Lapse(0)] {
            model.happen(&event);
            model.step();
        }
    }
    assert_eq!((model.progress.stage, model.members[1].on), (Stage::Halted, On::Good));
}

#[test]
fn a_revision_is_not_proven_by_no_namespaces() {
    let mut model = Model::new(vec![Wave { limit: 1, soak: 0, is_gated: false }], &[], true, false);
    model.step();
    assert_eq!(model.progress.stage, Stage::Rolling);
}

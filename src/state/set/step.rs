//! Chooses a rollout's next step. It is pure: it knows no cluster and no clock, and acts on nothing.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

/// A soak begins again when a namespace stops being Ready. This many times is a failure, or it might never end.
pub const MAX_INTERRUPTIONS: u32 = 5;

/// Times and durations are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Wave {
    pub limit: usize,
    pub soak: i64,
    pub is_gated: bool,
}

/// The revision that a namespace has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Nothing,
    /// The latest revision, also when that is the good one.
    Target,
    Good,
    Other,
}

/// How a namespace is doing on the revision that it has. Those that come first are given a new revision first,
/// since they have the least to lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Changing,
    Failed,
    Ready,
    /// It waits for a person.
    Held,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub wave: usize,
    pub on: On,
    pub health: Health,
}

impl Member {
    pub fn is_done(&self) -> bool {
        self.on == On::Target && self.health == Health::Ready
    }
}

/// How far the latest revision has come. It is stored before a step is acted on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub stage: Stage,
    /// All waves before this one have passed.
    pub wave: usize,
    pub is_approved: bool,
    pub soak_since: Option<i64>,
    pub interruptions: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Rolling,
    /// It stays so even if the failure passes, since a crash loop looks healthy every now and then.
    Halted,
    Reverting,
    Complete,
}

pub struct Situation<'a> {
    pub waves: &'a [Wave],
    pub members: &'a [Member],
    pub has_good: bool,
    pub rolls_back: bool,
    pub is_paused: bool,
    /// False while the latest revision, the list of namespaces or their health may be out of date.
    pub is_certain: bool,
    /// Whether a person has approved the wave that the stored progress is at.
    pub has_approval: bool,
    pub now: i64,
}

/// What the rollout waits for after the step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// The namespaces of this wave.
    Wave(usize),
    Approval,
    SoakUntil(i64),
    /// Namespaces that are on their way to the good revision.
    Return,
    Nothing,
}

#[derive(Debug)]
pub struct Step {
    pub progress: Progress,
    /// Which members get which revision.
    pub moves: Vec<(usize, On)>,
    pub wait: Wait,
}

pub fn next(situation: &Situation, progress: Progress) -> Step {
    let mut step = Step { progress, moves: Vec::new(), wait: Wait::Nothing };
    if step.progress.stage == Stage::Rolling {
        step.advance(situation);
    }
    if step.progress.stage == Stage::Halted && situation.rolls_back && situation.has_good && !situation.is_paused {
        step.progress.stage = Stage::Reverting;
    }
    match step.progress.stage {
        Stage::Complete => step.return_to(On::Target, situation),
        Stage::Reverting => step.return_to(On::Good, situation),
        Stage::Rolling | Stage::Halted => {}
    }
    // A new namespace does not wait, and does not get what is unproven.
    let proven = if step.progress.stage == Stage::Complete { Some(On::Target) } else { None };
    if let Some(proven) = proven.or(situation.has_good.then_some(On::Good)) {
        step.moves.extend(situation.find(|member| member.on == On::Nothing).map(|index| (index, proven)));
    }
    step
}

impl Situation<'_> {
    fn find(&self, is_wanted: impl Fn(&Member) -> bool) -> impl Iterator<Item = usize> {
        self.members.iter().enumerate().filter(move |(_, member)| is_wanted(member)).map(|(index, _)| index)
    }

    fn any(&self, is_wanted: impl Fn(&Member) -> bool) -> bool {
        self.members.iter().any(is_wanted)
    }

    /// As many of a wave's members as its limit has room for.
    fn fill(&self, wave: usize, to: On, is_due: impl Fn(On) -> bool) -> Vec<(usize, On)> {
        let is_changing = |member: &Member| member.wave == wave && member.on == to && member.health == Health::Changing;
        let room = self.waves[wave].limit.saturating_sub(self.find(is_changing).count());
        let mut due: Vec<_> = self.find(|member| member.wave == wave && member.on != to && is_due(member.on)).collect();
        due.sort_by_key(|index| self.members[*index].health);
        due.into_iter().take(room).map(|index| (index, to)).collect()
    }
}

impl Step {
    fn advance(&mut self, situation: &Situation) {
        let progress = &mut self.progress;
        let mut has_approval = situation.has_approval;
        if situation.any(|member| member.on == On::Target && member.health == Health::Failed) {
            progress.stage = Stage::Halted;
            progress.soak_since = None;
            return;
        }
        // With no namespace to prove it on, a revision would count as good for nothing.
        let may_act = situation.is_certain && !situation.is_paused && !situation.members.is_empty();
        while let Some(wave) = situation.waves.get(progress.wave) {
            let current = progress.wave;
            let unfinished = situation.find(|member| member.wave <= current && !member.is_done());
            if let Some(first) = unfinished.map(|index| situation.members[index].wave).min() {
                let has_lapsed =
                    |member: &Member| member.wave <= current && member.on == On::Target && !member.is_done();
                if progress.soak_since.take().is_some() && situation.any(has_lapsed) {
                    progress.interruptions += 1;
                }
                if progress.interruptions >= MAX_INTERRUPTIONS {
                    progress.stage = Stage::Halted;
                    return;
                }
                let would_change = situation.any(|member| member.wave == current && member.on != On::Target);
                if first == current && wave.is_gated && would_change && !progress.is_approved {
                    if !has_approval {
                        self.wait = Wait::Approval;
                        return;
                    }
                    progress.is_approved = true;
                }
                self.wait = Wait::Wave(first);
                if may_act {
                    self.moves = situation.fill(first, On::Target, |on| on != On::Nothing || !situation.has_good);
                }
                return;
            }
            if wave.soak > 0 && situation.any(|member| member.wave == current) {
                let end = progress.soak_since.get_or_insert(situation.now).saturating_add(wave.soak);
                if situation.now < end {
                    self.wait = Wait::SoakUntil(end);
                    return;
                }
            }
            if !may_act {
                self.wait = Wait::Wave(current);
                return;
            }
            (*progress, has_approval) = (Progress { wave: current + 1, ..Progress::default() }, false);
        }
        progress.stage = Stage::Complete;
    }

    /// Brings every namespace to a revision that has passed the waves already. Only their limits still hold.
    fn return_to(&mut self, to: On, situation: &Situation) {
        if situation.any(|member| member.on != to || member.health == Health::Changing) {
            self.wait = Wait::Return;
        }
        if !situation.is_paused {
            let waves = 0..situation.waves.len();
            self.moves = waves.flat_map(|wave| situation.fill(wave, to, |on| on != On::Nothing)).collect();
        }
    }
}

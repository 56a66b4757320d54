//! What charts are told of the revisions before theirs.

use super::release::State;
use crate::api::{ChartStatus, TemplateReleaseStatus};
use crate::engine::{HelmRelease, History};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histories {
    /// Gives the render that is applied once more, if nothing has changed. `None` if no chart could tell it from `next`.
    pub current: Option<History>,
    pub next: History,
}

impl Histories {
    /// `uncounted` is the number of revisions so far, if the current one was rendered as by `helm template`.
    fn new(charts: &[ChartStatus], uncounted: Option<i64>, is_installing: bool) -> Self {
        let number = |number: i64| u32::try_from(number).unwrap_or(1);
        let told = |chart: &ChartStatus| HelmRelease {
            name: chart.release_name.clone(),
            revision: number(chart.revision),
            is_install: chart.is_install,
        };
        let following = |chart: &ChartStatus| match chart.is_install && is_installing {
            true => told(chart),
            false => HelmRelease::after(&chart.release_name, number(chart.last_revision)),
        };
        let current = History {
            releases: charts.iter().map(told).collect(),
            uncounted: None,
            is_template: uncounted.is_some(),
            keeps_random: uncounted.is_none(),
        };
        let next = History {
            releases: charts.iter().map(following).collect(),
            uncounted: uncounted.filter(|_| !is_installing).map(number),
            ..History::default()
        };
        Self { current: (current.is_template || !charts.is_empty()).then_some(current), next }
    }

    pub fn of_state(state: &State) -> Self {
        let is_template = !state.in_first_format().is_empty()
            || state.current().is_some_and(|current| current.capabilities.is_some() && current.charts.is_none());
        let mut histories =
            Self::new(&state.chart_statuses(), is_template.then_some(state.serial as i64), state.is_installing());
        // After a rollback to a revision whose charts were told nothing, their count still goes on.
        for (name, last) in state.helm_revisions.iter().filter(|_| is_template) {
            histories.next.releases.push(HelmRelease::after(name, *last));
        }
        histories
    }

    /// For whoever cannot read the state. With `had_charts`, a status that names none is taken to be an earlier trel's.
    pub fn of_status(status: &TemplateReleaseStatus, had_charts: bool) -> Self {
        let is_installing = status.history.iter().all(|old| old.occasion == "Install" && old.outcome != "Healthy");
        Self::new(&status.charts, status.revision.filter(|_| had_charts && status.charts.is_empty()), is_installing)
    }
}

impl State {
    pub fn chart_statuses(&self) -> Vec<ChartStatus> {
        let charts = self.current().and_then(|current| current.charts.as_ref());
        let describe = |told: &HelmRelease| ChartStatus {
            release_name: told.name.clone(),
            revision: told.revision.into(),
            is_install: told.is_install,
            last_revision: self.helm_revisions.get(&told.name).copied().unwrap_or(told.revision).into(),
        };
        charts.iter().flat_map(|charts| &charts.releases).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::{Digest, Render};
    use crate::engine::{ChartNotes, Key};
    use crate::k8s::Occasion;
    use crate::state::{Outcome, Revision};

    fn after(state: &State, revision: Revision) -> State {
        let revision =
            Revision { render_digest: Some(Digest::default()), capabilities: Some(Digest::default()), ..revision };
        state.intending(revision, &Render::default(), &Key::new("test"))
    }

    /// The state after the next render has become a revision.
    fn upgraded(state: &State, occasion: Occasion, outcome: Outcome) -> State {
        let install = HelmRelease { name: "db".into(), revision: 1, is_install: true };
        let releases = vec![Histories::of_state(state).next.releases.pop().unwrap_or(install)];
        let charts = Some(ChartNotes { releases, ..ChartNotes::default() }.into());
        after(state, Revision { charts, occasion, outcome, ..Revision::default() })
    }

    fn told(state: &State) -> [(u32, bool); 2] {
        let Histories { current, next } = Histories::of_state(state);
        [&current.unwrap().releases[0], &next.releases[0]].map(|told| (told.revision, told.is_install))
    }

    #[test]
    fn an_install_is_repeated_until_it_works_and_then_each_upgrade_and_rollback_counts() {
        let failed = upgraded(&State::default(), Occasion::Install, Outcome::Failed(String::new()));
        assert_eq!(told(&failed), [(1, true), (1, true)]);
        let installed = upgraded(&failed, Occasion::Install, Outcome::Healthy);
        assert_eq!(told(&installed), [(1, true), (2, false)]);
        let second = upgraded(&installed, Occasion::Upgrade, Outcome::Healthy);
        assert_eq!(told(&second), [(2, false), (3, false)]);
        let back = after(&second, Revision { occasion: Occasion::Rollback, ..installed.current().unwrap().clone() });
        assert_eq!(told(&back), [(1, true), (4, false)]);
    }

    #[test]
    fn a_revision_whose_charts_were_told_nothing_is_repeated_as_it_was_and_then_upgraded() {
        let old = after(&State::default(), Revision { outcome: Outcome::Healthy, ..Revision::default() });
        let Histories { current, next } = Histories::of_state(&old);
        assert_eq!(current, Some(History { is_template: true, ..History::default() }));
        assert_eq!(next, History { uncounted: Some(1), ..History::default() });
    }
}

//! Draws a set as its waves.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::{mark, state, trunk};
use crate::api::set::{SET_LABEL, WAVE_LABEL, WaveState, WaveStatus};
use crate::api::{TemplateRelease, TemplateReleaseSet};
use crate::cli::releases::connection::Connection;
use crate::cli::releases::style::{BAD, BUSY, Branch, FAINT, GOOD, PLAIN, counted, paint};
use crate::cli::releases::target::{self, Target};
use crate::yaml::Result;

/// How many namespaces of a wave are drawn, those with trouble first.
const MOST_DRAWN: usize = 10;

pub fn members(on: &Connection, set: &TemplateReleaseSet) -> Result<Vec<Target>> {
    let selector = format!("{SET_LABEL}={}", set.name_any());
    let found = on.wait(on.client.list_all(&target::releases(), set.metadata.namespace.as_deref(), &selector))?;
    Ok(found.into_iter().map(Target::Release).collect())
}

pub fn draw(target: &Target, set: &TemplateReleaseSet, members: &[Target], is_whole: bool) -> String {
    let status = set.status.clone().unwrap_or_default();
    let mut root = trunk(target, &status.sources);
    for (index, wave) in status.waves.iter().enumerate() {
        let releases = members.iter().filter_map(|member| match member {
            Target::Release(release) if release.labels().get(WAVE_LABEL) == Some(&(index + 1).to_string()) => {
                Some(namespace(member, release, status.digest.as_deref()))
            }
            _ => None,
        });
        let mut lines: Vec<_> = releases.collect();
        lines.sort_by_key(|(urgency, _)| *urgency);
        let hidden = lines.drain(if is_whole { lines.len() } else { lines.len().min(MOST_DRAWN) }..).count();
        let more = (hidden > 0).then(|| Branch::leaf(paint(FAINT, format!("and {hidden} more"))));
        root.1.push(Branch(heading(index, wave), lines.into_iter().map(|(_, line)| line).chain(more).collect()));
    }
    // After a rollback their releases no longer show what went wrong.
    let failures = status.failures.iter().map(|failure| {
        Branch::leaf(paint(PLAIN, format!("{}  {}  {}", failure.namespace, failure.reason, failure.message)))
    });
    root.1.extend((!status.failures.is_empty()).then(|| Branch(paint(BAD, "failures"), failures.collect())));
    root.draw()
}

fn heading(index: usize, wave: &WaveStatus) -> String {
    let style = match wave.state {
        WaveState::Passed => GOOD,
        WaveState::Halted => BAD,
        WaveState::Pending => FAINT,
        _ => BUSY,
    };
    let name = wave.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let mut counts =
        format!("{}, {} updated, {} ready", counted(wave.namespaces, "namespace"), wave.updated, wave.ready);
    counts.extend((wave.failed > 0).then(|| format!(", {} failed", wave.failed)));
    let left = wave.soak_until.as_ref().map(|end| end.0.as_second() - Timestamp::now().as_second());
    let left = left.and_then(|seconds| u64::try_from(seconds).ok()).map(std::time::Duration::from_secs);
    counts.extend(left.map(|left| format!(", {} of soak left", humantime::format_duration(left))));
    format!(
        "{} wave {}{}  {}  {counts}",
        mark(style),
        index + 1,
        paint(PLAIN, name),
        paint(style, format!("{:?}", wave.state))
    )
}

/// The line, after its place in the order.
fn namespace(member: &Target, release: &TemplateRelease, latest: Option<&str>) -> (u8, Branch) {
    let (style, word) = state(member);
    let is_updated = release.spec.pin.as_ref().map(|pin| pin.digest.as_str()) == latest;
    let note = match member.condition("Ready") {
        Some(ready) if !member.is("Ready") && member.is_observed() => format!("  {}", paint(PLAIN, &ready.message)),
        _ if is_updated => String::new(),
        _ => format!("  {}", paint(FAINT, "on an earlier revision")),
    };
    let name = paint(PLAIN, release.spec.target_namespace.as_deref().unwrap_or_default());
    let urgency = [BAD, BUSY].iter().position(|urgent| *urgent == style).map_or(2, |rank| rank as u8);
    (urgency, Branch::leaf(format!("{} {name}  {}{note}", mark(style), paint(style, word))))
}

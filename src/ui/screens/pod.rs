//! A pod: its containers, its Events and its log.

use std::time::Duration;

use maud::{Markup, html};

use super::target;
use crate::connection::{self, Selection};
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{self, ago, banner, card, heading, loading, remark, tabs};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view::pods::{self, Container, LOG_LINES, Pod};
use crate::view::target::Target;
use crate::view::{away, events};
use crate::wording::counted;
use crate::yaml::text::printable;

const LOG_INTERVAL: Duration = Duration::from_secs(2);

type Mask<'a> = &'a dyn Fn(&str) -> String;

pub async fn show(visit: Visit) -> Result<Page, Problem> {
    let (target, id, here) = (visit.target().await?, visit.object(), &visit.here);
    let Target::Release(release) = &target else { return Err(Problem::no_such_page()) };
    let client = &away::client(visit.client()?, release).await?;
    visit.watch_objects(client, &target, Selection::all(pods::resource(), Some(&id.namespace)).named(&id.name));
    let Some(live) = client.get("v1", &id).await? else {
        let back = html! { p { a.button href=(Link::target(&target)) { "See the release's pods" } } };
        return Ok(Problem::NotFound(format!("The {id} is gone. Another may have taken its place.")).page_with(back));
    };
    let pod = Pod::of(&live.value);
    let tone = Tone::from(pod.health);
    let top = heading(&target::trail(&target, true), "Pod", &id.name, tone.badge(&pod.state), html! {});
    let job = target::redaction(&visit, visit.client()?, &target).ok_or_else(Problem::no_such_page)?;
    let Some(redaction) = visit.wait_for(job).await else {
        return Ok(Page::new(id.name.as_str(), html! { (top) (loading("Finding what to mask…")) }));
    };
    let redaction = redaction?.with_secrets_of(client, &id, &live.value).await;
    let mask = &redaction.masker();

    let chosen = pod.containers.iter().find(|container| container.name == here.get("container"));
    let chosen = chosen.or(pod.main_container()).ok_or_else(Problem::no_such_page)?;
    let log = pods::log(client, &id, &chosen.name, here.get("run") == "previous");
    let (log, events) = futures::join!(log, events::about(client, &id, mask));
    visit.redraw_after(LOG_INTERVAL);
    let body = html! {
        (top)
        @if let Some(trouble) = &pod.trouble { (banner(tone, html! { p { (mask(trouble)) } }, html! {})) }
        (target::gaps(&redaction))
        div.columns { div { (containers(&pod, mask)) } div { (parts::events(events)) } }
        (card("Log", log_choices(here, &pod, chosen), log_text(log, mask)))
    };
    Ok(Page::new(id.name.as_str(), body))
}

fn containers(pod: &Pod, mask: Mask<'_>) -> Markup {
    let place = html! {
        span.faint {
            @if let Some(node) = &pod.node { "on " (node) ", " }
            @if let Some(created) = pod.created { "created " (ago(created)) }
        }
    };
    let content = html! {
        ul.entries {
            @for Container { name, image, health, state, restarts } in &pod.containers {
                li {
                    div.entry-head { strong { (name) } (Tone::from(*health).badge(state)) span.when { (counted(*restarts, "restart")) } }
                    p { (mask(image)) }
                }
            }
        }
    };
    card("Containers", place, content)
}

fn log_choices(here: &Link, pod: &Pod, chosen: &Container) -> Markup {
    let names: Vec<_> = pod.containers.iter().map(|container| (&*container.name, &*container.name)).collect();
    html! {
        span.faint { "up to the last " (LOG_LINES) " lines" }
        @if names.len() > 1 { (tabs(&here.with("container", &chosen.name), "container", "Container", &names)) }
        @if chosen.restarts > 0 || !here.get("run").is_empty() {
            (tabs(here, "run", "Run of the container", &[("", "This run"), ("previous", "The run before")]))
        }
    }
}

fn log_text(log: Result<String, connection::Error>, mask: Mask<'_>) -> Markup {
    match log {
        Ok(text) if text.is_empty() => remark("The container has written nothing yet."),
        Ok(text) => html! { pre.log tabindex="0" data-tail { (printable(&mask(&without_colours(&text)))) } },
        Err(error) if error.is_forbidden() => remark(&format!("You need the right to get pods/log: {error}")),
        Err(error) => remark(&mask(&format!("It cannot be read: {error}"))),
    }
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| {
        let rest = part.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';').strip_prefix('m');
        plain + &rest.map_or_else(|| format!("\x1b[{part}"), str::to_owned)
    })
}

/// The card of a workload's pods.
pub fn list(release: &Link, pods: Result<Vec<Pod>, connection::Error>, mask: Mask<'_>) -> Markup {
    let content = match pods {
        Err(error) => remark(&format!("They cannot be read: {error}")),
        Ok(pods) if pods.is_empty() => remark("It has none."),
        Ok(pods) => html! {
            ul.entries {
                @for pod in pods {
                    li {
                        div.entry-head { a href=(release.pod(&pod.id)) { (pod.id.name) } (Tone::from(pod.health).badge(&pod.state)) }
                        @if let Some(trouble) = &pod.trouble { p { (mask(trouble)) } }
                    }
                }
            }
        },
    };
    card("Pods", html! {}, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_are_dropped_and_other_escapes_are_left_to_be_shown() {
        assert_eq!(without_colours("\x1b[1;31mred\x1b[0m \x1b[2J"), "red \x1b[2J");
    }
}

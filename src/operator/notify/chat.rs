//! Messages in the forms of Slack, Teams and Discord. A commit's subject or an error stays text in each. It is pure.

use serde_json::{Value, json};

use super::message::{Message, Subject};
use crate::api::notify::Event;
use crate::wording::shortened;

/// With their escapes, these keep within the limits of all three.
const MAX_TEXT_BYTES: usize = 1500;
const MAX_CAUSE_BYTES: usize = 500;
const LINK_TEXT: &str = "Open its page";

fn paragraphs(message: &Message) -> Vec<String> {
    let text = shortened(&format!("{}: {}", message.reason, message.text), MAX_TEXT_BYTES);
    let cause = message.cause.as_ref().map(|cause| shortened(&format!("Cause: {cause}"), MAX_CAUSE_BYTES));
    [text].into_iter().chain(cause).chain(message.remark.clone()).collect()
}

/// Its colour, and the name that Teams has for that.
fn colour(event: Event) -> (u32, &'static str) {
    match event {
        Event::Succeeded | Event::Recovered => (0x002e_9e5b, "Good"),
        Event::Failed | Event::RolledBack => (0x00d1_3438, "Attention"),
        Event::AwaitingApproval | Event::Drifted => (0x00e0_a100, "Warning"),
        Event::Started => (0x003b_82f6, "Accent"),
    }
}

/// Slack parses nothing in `plain_text`.
pub fn slack(subject: &Subject, message: &Message, channel: Option<&str>) -> Value {
    let plain = |text: String| json!({"type": "plain_text", "text": text, "emoji": false});
    let headline = message.headline(subject);
    let mut blocks = vec![json!({"type": "header", "text": plain(headline.clone())})];
    blocks.extend(paragraphs(message).into_iter().map(|text| json!({"type": "section", "text": plain(text)})));
    let link = subject.link.as_ref().map(|link| format!("  <{link}|{LINK_TEXT}>")).unwrap_or_default();
    let next = json!({"type": "mrkdwn", "text": format!("`{}`{link}", message.command(subject)), "verbatim": true});
    blocks.push(json!({"type": "context", "elements": [next]}));
    let mut body = json!({"text": headline, "blocks": blocks, "unfurl_links": false});
    if let Some(channel) = channel {
        body["channel"] = channel.into();
    }
    body
}

/// An Adaptive Card for a workflow's webhook. A `TextRun` has no Markdown, and a mention would need an entity.
pub fn teams(subject: &Subject, message: &Message) -> Value {
    let block = |mut run: Value| {
        run["type"] = "TextRun".into();
        json!({"type": "RichTextBlock", "inlines": [run]})
    };
    let (_, colour) = colour(message.event);
    let title = json!({"text": message.headline(subject), "weight": "Bolder", "size": "Medium", "color": colour});
    let mut body = vec![block(title)];
    body.extend(paragraphs(message).into_iter().map(|text| block(json!({"text": text}))));
    body.push(block(json!({"text": message.command(subject), "fontType": "Monospace"})));
    let actions = subject.link.iter().map(|link| json!({"type": "Action.OpenUrl", "title": LINK_TEXT, "url": link}));
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
        "actions": Vec::from_iter(actions),
        "msteams": {"width": "Full"},
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

pub fn discord(subject: &Subject, message: &Message) -> Value {
    let mut paragraphs = paragraphs(message).into_iter().map(|text| without_markdown(&text));
    let description = paragraphs.next();
    let more = paragraphs.map(|text| json!({"name": "\u{200b}", "value": text}));
    let next = json!({"name": "Next", "value": format!("`{}`", message.command(subject))});
    let mut embed = json!({
        "title": message.headline(subject),
        "description": description,
        "color": colour(message.event).0,
        "fields": Vec::from_iter(more.chain([next])),
    });
    if let Some(link) = &subject.link {
        embed["url"] = link.as_str().into();
    }
    json!({"embeds": [embed], "allowed_mentions": {"parse": []}})
}

fn without_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii_punctuation() {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

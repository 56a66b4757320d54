//! What each service takes, by its documentation. A receiver here refuses all else, as the real one would.

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::support::web::Request;
use crate::support::*;

pub const TOKEN: &str = "the-token";

/// The first part of the path names the format.
pub fn check(request: &Request) -> Result<()> {
    ensure!(request.method == "POST", "the method is {}", request.method);
    let body: Value = serde_json::from_slice(&request.body)?;
    let path: Vec<_> = request.path[1..].split('/').collect();
    let content_type = if path[0] == "events" { "application/cloudevents+json" } else { "application/json" };
    ensure!(request.header("content-type").starts_with(content_type), "the type is wrong");
    match path[..] {
        ["slack", ..] => slack(&body),
        ["teams", ..] => teams(&body, request.body.len()),
        ["discord"] => discord(&body),
        ["events", ..] => cloud_event(&body, request),
        ["api", "v3", "repos", _, _, "statuses", commit] => github(&body, request, commit),
        ["api", "v1", "repos", _, _, "statuses", commit] => gitea(&body, request, commit),
        ["api", "v4", "projects", _, "statuses", commit] => gitlab(&body, request, commit),
        _ => anyhow::bail!("there is no such path"),
    }
}

fn text(value: &Value, max: usize) -> Result<&str> {
    let text = value.as_str().with_context(|| format!("{value} is no text"))?;
    ensure!((1..=max).contains(&text.chars().count()), "{text} is empty, or longer than {max}");
    Ok(text)
}

fn list(value: &Value, max: usize) -> Result<&[Value]> {
    value
        .as_array()
        .filter(|items| items.len() <= max)
        .map(Vec::as_slice)
        .with_context(|| format!("{value} is no list"))
}

fn only(value: &Value, fields: &[&str]) -> Result<()> {
    let unknown = value.as_object().context("it is no object")?.keys().find(|key| !fields.contains(&key.as_str()));
    require!(unknown.is_none(), "{unknown:?} is unknown")
}

fn slack(body: &Value) -> Result<()> {
    only(body, &["text", "blocks", "channel", "unfurl_links"])?;
    text(&body["text"], 40_000)?;
    for block in list(&body["blocks"], 50)? {
        let (objects, max) = match block["type"].as_str() {
            Some("header") => (std::slice::from_ref(&block["text"]), 150),
            Some("section") => (std::slice::from_ref(&block["text"]), 3000),
            Some("context") => (list(&block["elements"], 10)?, 3000),
            other => anyhow::bail!("a block is {other:?}"),
        };
        for object in objects {
            text(&object["text"], max)?;
            let is_markup = object["type"] == "mrkdwn" && block["type"] != "header";
            ensure!(is_markup || object["type"] == "plain_text", "{object} has the wrong type");
            only(object, &["type", "text", if is_markup { "verbatim" } else { "emoji" }])?;
        }
    }
    Ok(())
}

fn teams(body: &Value, size: usize) -> Result<()> {
    ensure!(size <= 28_000 && body["type"] == "message", "it is too large, or no message");
    let [attachment] = list(&body["attachments"], 1)? else { anyhow::bail!("it has no card") };
    let card = &attachment["content"];
    ensure!(attachment["contentType"] == "application/vnd.microsoft.card.adaptive" && card["type"] == "AdaptiveCard");
    ensure!(text(&card["version"], 3)? <= "1.5", "Teams does not have the version");
    for block in list(&card["body"], 100)? {
        ensure!(block["type"] == "RichTextBlock", "{block} could have Markdown");
        for run in list(&block["inlines"], 100)? {
            ensure!(run["type"] == "TextRun" && run["text"].is_string(), "{run} is no text");
            only(run, &["type", "text", "weight", "size", "color", "fontType"])?;
        }
    }
    for action in list(&card["actions"], 6)? {
        ensure!(action["type"] == "Action.OpenUrl" && action["url"].is_string(), "{action} is no link");
    }
    Ok(())
}

fn discord(body: &Value) -> Result<()> {
    only(body, &["embeds", "allowed_mentions"])?;
    let mut total = 0;
    for embed in list(&body["embeds"], 10)? {
        only(embed, &["title", "description", "url", "color", "fields"])?;
        total += text(&embed["title"], 256)?.len() + text(&embed["description"], 4096)?.len();
        ensure!(embed["color"].as_u64().is_some_and(|colour| colour < 1 << 24), "it has no colour");
        for field in list(&embed["fields"], 25)? {
            total += text(&field["name"], 256)?.len() + text(&field["value"], 1024)?.len();
        }
    }
    require!((1..=6000).contains(&total), "its embeds have {total} characters")
}

fn cloud_event(body: &Value, request: &Request) -> Result<()> {
    ensure!(body["specversion"] == "1.0" && body["data"].is_object(), "it is no CloudEvent");
    for attribute in ["id", "source", "type", "subject"] {
        text(&body[attribute], 1000)?;
    }
    text(&body["time"], 40)?.parse::<k8s_openapi::jiff::Timestamp>()?;
    let signature = request.header("x-signature").strip_prefix("sha256=").context("it is not signed")?;
    let mac = Hmac::<Sha256>::new_from_slice(TOKEN.as_bytes())?.chain_update(&request.body);
    mac.verify_slice(&hex::decode(signature)?).context("the signature is wrong")
}

fn status(body: &Value, request: &Request, commit: &str, scheme: &str, states: &[&str]) -> Result<()> {
    ensure!(request.header("authorization") == format!("{scheme} {TOKEN}"), "it has no login");
    ensure!(commit.len() == 40, "{commit} is no commit");
    require!(states.iter().any(|state| body["state"] == *state), "it has the state {}", body["state"])
}

fn github(body: &Value, request: &Request, commit: &str) -> Result<()> {
    only(body, &["state", "description", "context", "target_url"])?;
    ensure!(text(&body["description"], 140)?.chars().all(|character| character.len_utf8() < 4), "it has an emoji");
    ensure!(!request.header("user-agent").is_empty(), "it has no User-Agent");
    text(&body["context"], 255)?;
    status(body, request, commit, "Bearer", &["error", "failure", "pending", "success"])
}

fn gitea(body: &Value, request: &Request, commit: &str) -> Result<()> {
    only(body, &["state", "description", "context", "target_url"])?;
    status(body, request, commit, "token", &["error", "failure", "pending", "success", "warning"])
}

fn gitlab(body: &Value, request: &Request, commit: &str) -> Result<()> {
    only(body, &["state", "description", "name", "target_url"])?;
    text(&body["description"], 255)?;
    status(body, request, commit, "Bearer", &["pending", "running", "success", "failed", "canceled", "skipped"])
}

//! A message as a CloudEvent in structured mode, with a signature. It is pure.

use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::message::{Message, Subject};
use crate::convert::without_blanks;
use crate::fetch::Post;

/// `installation` tells this trel from others.
pub fn post(url: String, token: Option<&str>, installation: &str, subject: &Subject, message: &Message) -> Post {
    let kind = if subject.noun == "set" { "TemplateReleaseSet" } else { "TemplateRelease" };
    let data = json!({
        "kind": kind,
        "namespace": subject.name.namespace,
        "name": subject.name.name,
        "event": message.event,
        "summary": message.headline(subject),
        "reason": message.reason,
        "message": message.text,
        "cause": message.cause,
        "revision": message.revision,
        "wave": message.wave,
        "remark": message.remark,
        "command": message.command(subject),
        "link": subject.link,
    });
    let time = message.time.to_string();
    let event = json!({
        "specversion": "1.0",
        // A retry has the same.
        "id": hex::encode(&Sha256::digest(format!("{time} {data}"))[..16]),
        "source": format!("/trel/{installation}"),
        "type": format!("dev.trel.{}.{}", subject.noun, format!("{:?}", message.event).to_lowercase()),
        "subject": subject.name.to_string(),
        "time": time,
        "datacontenttype": "application/json",
        "data": without_blanks(data),
    });
    let body = event.to_string();
    let mut headers = vec![("content-type", "application/cloudevents+json; charset=utf-8".to_owned())];
    if let Some(token) = token {
        let signature = hmac::sign(&Key::new(HMAC_SHA256, token.as_bytes()), body.as_bytes());
        headers.push(("x-signature", format!("sha256={}", hex::encode(signature))));
    }
    Post { url, headers, body }
}

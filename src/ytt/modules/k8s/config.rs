//! ConfigMaps and Secrets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{Given, Tree, object_of};
use crate::yaml::{Result, text};
use crate::ytt::references::refuse_token;

fn encoded((key, value): (String, String)) -> Result<(String, String)> {
    refuse_token(&value)?;
    Ok((key, BASE64_STANDARD.encode(text::to_bytes(&value))))
}

pub fn config_map(given: &Given) -> Result<Tree> {
    let is_text = |(_, value): &(String, String)| value.chars().all(|character| text::held_byte(character).is_none());
    let (data, binary): (Vec<_>, Vec<_>) = given.texts("data")?.into_iter().partition(is_text);
    Ok(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": given.text("name")?},
        "data": object_of(data),
        "binaryData": object_of(binary.into_iter().map(encoded).collect::<Result<_>>()?),
    }))
}

pub fn secret(given: &Given) -> Result<Tree> {
    secret_of(given, given.optional_text("type")?.unwrap_or("Opaque"), given.texts("data")?)
}

pub fn docker_secret(given: &Given) -> Result<Tree> {
    let username = given.text("username")?;
    let password = given.text("password")?;
    let mut login = json!({"username": username, "password": password, "auth": BASE64_STANDARD.encode(format!("{username}:{password}"))});
    if let Some(email) = given.optional_text("email")? {
        login["email"] = email.into();
    }
    let config = json!({"auths": {given.text("server")?: login}});
    secret_of(given, "kubernetes.io/dockerconfigjson", vec![(".dockerconfigjson".to_owned(), config.to_string())])
}

fn secret_of(given: &Given, kind: &str, data: Vec<(String, String)>) -> Result<Tree> {
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": given.text("name")?},
        "type": kind,
        "data": object_of(data.into_iter().map(encoded).collect::<Result<_>>()?),
    }))
}

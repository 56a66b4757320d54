//! The transit engine of Vault and OpenBao.

use serde_json::json;

use super::client::{self, Client, is_name};
use super::secret::{Keys, VAULT_ADDRESS, VAULT_TOKEN};
use crate::fetch::address::Address;
use crate::yaml::{Diagnostic, Result};

pub fn unwrap(client: &Client<'_>, server: &str, engine: &str, name: &str, sealed: &str) -> Result<Vec<u8>> {
    let address = address(client.keys, server, engine, name)?;
    let token = client.keys.text(VAULT_TOKEN).unwrap_or_default();
    let answer = client.post_json(&address, ("x-vault-token", &token), &json!({"ciphertext": sealed}))?;
    client::plaintext(&answer["data"]["plaintext"])
}

fn address(keys: &Keys, server: &str, engine: &str, name: &str) -> Result<Address> {
    let mut address = client::server(server)?;
    if keys.lists(VAULT_ADDRESS, &address) == Some(false) {
        let list = if keys.is_personal { "VAULT_ADDR" } else { VAULT_ADDRESS };
        return Err(Diagnostic::error(format!("{list} does not name its server, {}", address.authority())));
    }
    let engine = engine.trim_matches('/');
    if !engine.split('/').all(is_name) || !is_name(name) {
        return Err(client::invalid_name());
    }
    address.path += &format!("/v1/{engine}/decrypt/{name}");
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_can_send_the_token_only_to_a_transit_key_of_a_listed_server() {
        let keys =
            Keys::new([(VAULT_ADDRESS.to_owned(), "https://a.example, https://b.example:8200/\n".into())].into());
        let url = |server, engine, name| address(&keys, server, engine, name).ok().map(|it| it.to_url());
        assert_eq!(
            url("https://b.example:8200/", "team/sops", "k").unwrap(),
            "https://b.example:8200/v1/team/sops/decrypt/k"
        );
        for (server, engine, name) in [
            ("https://c.example", "sops", "k"),
            ("http://a.example", "sops", "k"),
            ("https://b.example", "sops", "k"),
            ("https://a.example/v1/sys/seal?", "sops", "k"),
            ("https://me@a.example", "sops", "k"),
            ("https://a.example", "sys/seal?", "k"),
            ("https://a.example", "sops", "../../sys/seal"),
            ("https://a.example", "sops", ".."),
            ("https://a.example", "sops", "%2e%2e"),
        ] {
            assert_eq!(url(server, engine, name), None, "{server} {engine} {name}");
        }
    }
}

//! The keys of the person at the command line, from where sops takes them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::json;

use super::secret::{
    AUTHORITY, AWS, AWS_ENDPOINT, AWS_STS_ENDPOINT, AZURE, GCP, GCP_ENDPOINT, Keys, VAULT_ADDRESS, VAULT_TOKEN,
};
use crate::fetch::personal::folder;

impl Keys {
    pub fn personal() -> Self {
        let address = variable("VAULT_ADDR");
        // A file that names another server must not get the token.
        let token = variable("VAULT_TOKEN").or_else(|| read(env::home_dir()?.join(".vault-token")));
        let entries = [
            ("age", age()),
            (VAULT_TOKEN, token.filter(|_| address.is_some())),
            (VAULT_ADDRESS, address),
            (AUTHORITY, variable("VAULT_CACERT").and_then(read)),
            (AWS, aws()),
            (AWS_ENDPOINT, variable("AWS_ENDPOINT_URL_KMS").or(variable("AWS_ENDPOINT_URL"))),
            (AWS_STS_ENDPOINT, variable("AWS_ENDPOINT_URL_STS").or(variable("AWS_ENDPOINT_URL"))),
            (GCP, gcp()),
            (GCP_ENDPOINT, variable("SOPS_GCP_KMS_ENDPOINT").map(with_scheme)),
            (AZURE, azure()),
        ];
        let data = entries.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?.into_bytes())));
        let mut keys = Self::new(data.collect::<BTreeMap<_, _>>());
        keys.is_personal = true;
        keys.has_gpg = folder("GNUPGHOME", ".gnupg").is_some_and(|home| home.is_dir());
        keys
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.is_empty())
}

fn read(path: impl Into<PathBuf>) -> Option<String> {
    fs::read_to_string(path.into()).ok()
}

fn with_scheme(endpoint: String) -> String {
    if endpoint.contains("://") { endpoint } else { format!("https://{endpoint}") }
}

fn age() -> Option<String> {
    let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let default = folder("XDG_CONFIG_HOME", usual).map(|folder| folder.join("sops/age/keys.txt"));
    let files = env::var_os("SOPS_AGE_KEY_FILE").map(PathBuf::from).into_iter().chain(default);
    let keys: Vec<_> = files.filter_map(read).chain(variable("SOPS_AGE_KEY")).collect();
    (!keys.is_empty()).then(|| keys.join("\n"))
}

fn aws() -> Option<String> {
    let fields = json!({
        "aws_access_key_id": variable("AWS_ACCESS_KEY_ID")?,
        "aws_secret_access_key": variable("AWS_SECRET_ACCESS_KEY")?,
        "aws_session_token": variable("AWS_SESSION_TOKEN"),
    });
    Some(fields.to_string())
}

fn gcp() -> Option<String> {
    // It holds a path, or the credentials themselves.
    let given = variable("GOOGLE_CREDENTIALS").map(|text| read(&text).unwrap_or(text));
    let of_gcloud = || read(folder("CLOUDSDK_CONFIG", ".config/gcloud")?.join("application_default_credentials.json"));
    given.or_else(|| variable("GOOGLE_APPLICATION_CREDENTIALS").and_then(read)).or_else(of_gcloud)
}

fn azure() -> Option<String> {
    let fields = json!({
        "tenantId": variable("AZURE_TENANT_ID")?,
        "clientId": variable("AZURE_CLIENT_ID")?,
        "clientSecret": variable("AZURE_CLIENT_SECRET"),
        "clientCertificate": variable("AZURE_CLIENT_CERTIFICATE_PATH").and_then(read),
        "authorityHost": variable("AZURE_AUTHORITY_HOST"),
    });
    Some(fields.to_string())
}

//! What the Secret of `spec.decryption` holds. The names of the credentials are those that Flux uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::fetch::address::Address;
use crate::fetch::credentials::Credentials;
use crate::files::MasterKey;
use crate::yaml::{self, Diagnostic, Node, Result, SourceFile};

pub const VAULT_TOKEN: &str = "sops.vault-token";
pub const VAULT_ADDRESS: &str = "sops.vault-address";
pub const AWS: &str = "sops.aws-kms";
pub const AWS_ENDPOINT: &str = "sops.aws-kms-endpoint";
pub const AWS_STS_ENDPOINT: &str = "sops.aws-sts-endpoint";
pub const GCP: &str = "sops.gcp-kms";
pub const GCP_ENDPOINT: &str = "sops.gcp-kms-endpoint";
pub const AZURE: &str = "sops.azure-kv";
pub const AZURE_ADDRESS: &str = "sops.azure-kv-address";
pub const AUTHORITY: &str = "ca.crt";

/// It cannot be printed. The default is no keys.
#[derive(Clone, Default)]
pub struct Keys {
    data: Arc<BTreeMap<String, Vec<u8>>>,
    fingerprint: String,
    /// Whether they are those of the person at the command line.
    pub(super) is_personal: bool,
    /// Whether that person's gpg is asked.
    pub(super) has_gpg: bool,
    /// Whether a file that they do not open is left as it is.
    pub(super) is_optional: bool,
}

impl Keys {
    pub fn new(data: BTreeMap<String, Vec<u8>>) -> Self {
        let fingerprint = hex::encode(Sha256::digest(postcard::to_stdvec(&data).unwrap_or_default()));
        Self { data: data.into(), fingerprint, ..Self::default() }
    }

    /// A folder has no `decryption`. Only an age key shows that its user means every file to be decrypted.
    pub fn for_folder(self) -> Self {
        let is_optional = !self.has_age();
        Self { is_optional, ..self }
    }

    /// Text with the age identities of all entries among its lines.
    pub fn age_identities(&self) -> String {
        self.data.values().map(|bytes| String::from_utf8_lossy(bytes)).collect::<Vec<_>>().join("\n")
    }

    fn has_age(&self) -> bool {
        self.age_identities().contains("AGE-SECRET-KEY-")
    }

    pub fn is_empty(&self) -> bool {
        let has_service = [VAULT_TOKEN, AWS, GCP, AZURE].iter().any(|name| self.data.contains_key(*name));
        !(has_service || self.has_openpgp() || self.has_age())
    }

    /// Is the same only for the same keys.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(super) fn openpgp(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.data.iter().filter(|(name, _)| name.ends_with(".asc"))
    }

    fn has_openpgp(&self) -> bool {
        self.has_gpg || self.openpgp().next().is_some()
    }

    /// Why this master key cannot even be tried, if it cannot.
    pub(super) fn lack(&self, master: &MasterKey) -> Option<String> {
        let (entry, personal) = match master {
            MasterKey::Pgp { .. } if self.has_openpgp() => return None,
            MasterKey::Pgp { .. } => ("*.asc", "a gpg key"),
            MasterKey::Vault { .. } => (VAULT_TOKEN, "VAULT_ADDR, and VAULT_TOKEN or ~/.vault-token"),
            MasterKey::Aws { .. } => (AWS, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            MasterKey::Gcp { .. } => (GCP, "GOOGLE_APPLICATION_CREDENTIALS"),
            MasterKey::Azure { .. } => (AZURE, "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"),
            MasterKey::Age { .. } | MasterKey::Huawei { .. } => return Some(format!("{master} is not supported")),
        };
        match self.data.contains_key(entry) {
            true => None,
            false if self.is_personal => Some(format!("{master} needs {personal}")),
            false => Some(format!("{master} needs {entry} in the Secret")),
        }
    }

    /// Without a byte order mark or the white space around it. Azure's tools write UTF-16 on Windows.
    pub(super) fn text(&self, name: &str) -> Option<String> {
        Some(encoding_rs::UTF_8.decode(self.data.get(name)?).0.trim().to_owned())
    }

    /// An entry in YAML or JSON. The parser's own error could quote it.
    pub(super) fn fields(&self, name: &str) -> Result<Fields> {
        let file = Arc::new(SourceFile::new(name, self.text(name).unwrap_or_default()));
        let root = yaml::read_one(&file).ok().filter(|root| root.as_map().is_some());
        root.map(Fields).ok_or_else(|| Diagnostic::error(format!("{name} is not a map in YAML or JSON")))
    }

    /// The address in this entry, or else the usual one.
    pub(super) fn endpoint(&self, name: &str, usual: &str) -> String {
        self.text(name).as_deref().unwrap_or(usual).trim_end_matches('/').to_owned()
    }

    /// Whether this entry lists the server. `None` if there is no such entry.
    pub(super) fn lists(&self, name: &str, server: &Address) -> Option<bool> {
        let is_it = |listed: &str| Address::web(listed).is_ok_and(|listed| listed.is_same_server(server));
        Some(self.text(name)?.split(|it: char| it == ',' || it.is_whitespace()).any(is_it))
    }

    /// Whom the requests trust, beside the system's authorities.
    pub(super) fn trust(&self) -> Result<Credentials> {
        let Some(pem) = self.data.get(AUTHORITY) else { return Ok(Credentials::default()) };
        Credentials::new(&BTreeMap::from([(AUTHORITY.to_owned(), pem.clone())]))
    }
}

pub struct Fields(Node);

impl Fields {
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.str_at(&[field]).filter(|text| !text.is_empty())
    }

    pub fn required(&self, field: &str) -> Result<&str> {
        self.get(field).ok_or_else(|| Diagnostic::error(format!("the credentials have no `{field}`")))
    }
}

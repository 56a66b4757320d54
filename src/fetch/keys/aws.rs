//! AWS KMS, the roles that a file can name for it, and the signature that both take.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::client::{self, Client, FORM, TOKEN_LIFE};
use super::secret::{AWS, AWS_ENDPOINT, AWS_STS_ENDPOINT};
use crate::fetch::address::Address;
use crate::yaml::{Diagnostic, Result};

/// Each partition's domain.
const DOMAINS: [(&str, &str); 4] = [
    ("aws", "amazonaws.com"),
    ("aws-us-gov", "amazonaws.com"),
    ("aws-cn", "amazonaws.com.cn"),
    ("aws-eusc", "amazonaws.eu"),
];

/// It cannot be printed.
struct Signer<'a> {
    id: &'a str,
    secret: &'a str,
    session: Option<&'a str>,
    region: &'a str,
}

pub fn unwrap(
    client: &Client<'_>,
    arn: &str,
    role: &str,
    context: &BTreeMap<String, String>,
    sealed: &str,
) -> Result<Vec<u8>> {
    let (region, domain) = place(arn).ok_or_else(client::invalid_name)?;
    let endpoint = |entry, service| {
        Address::web(&(client.keys.endpoint(entry, &format!("https://{service}.{region}.{domain}")) + "/"))
    };
    let account = client.keys.fields(AWS)?;
    let mut signer = Signer {
        id: account.required("aws_access_key_id")?,
        secret: account.required("aws_secret_access_key")?,
        session: account.get("aws_session_token"),
        region,
    };
    let assumed;
    if !role.is_empty() {
        let answer = assume(client, &signer, &endpoint(AWS_STS_ENDPOINT, "sts")?, role);
        assumed = answer.map_err(|error| error.context("cannot assume its role"))?;
        signer = signer.of_role(&assumed).ok_or_else(|| Diagnostic::error("its role gave no credentials"))?;
    }
    let mut body = json!({"CiphertextBlob": sealed, "KeyId": arn});
    if !context.is_empty() {
        body["EncryptionContext"] = json!(context);
    }
    let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", "TrentService.Decrypt")];
    let answer = signer.post(client, "kms", &endpoint(AWS_ENDPOINT, "kms")?, &headers, body.to_string())?;
    client::plaintext(&serde_json::from_slice::<Value>(&answer).unwrap_or_default()["Plaintext"])
}

/// A key's region and domain. The region becomes part of a host's name, and anyone can own a bucket below `s3`.
fn place(arn: &str) -> Option<(&str, &'static str)> {
    let ["arn", partition, "kms", region, _, _] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
    let (words, number) = region.rsplit_once('-')?;
    let is_region = words.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') && number.parse::<u8>().is_ok();
    let (_, domain) = DOMAINS.iter().find(|(name, _)| *name == partition)?;
    is_region.then_some((region, domain))
}

/// What STS answers, in XML.
fn assume(client: &Client<'_>, signer: &Signer<'_>, address: &Address, role: &str) -> Result<String> {
    let cache_key = format!("{} {address} {}", client.keys.fingerprint(), hex::encode(Sha256::digest(role)));
    if let Some(answer) = client.fetcher.tokens().get(&cache_key) {
        return Ok(answer);
    }
    let fields =
        [("Action", "AssumeRole"), ("Version", "2011-06-15"), ("RoleArn", role), ("RoleSessionName", "sops@trel")];
    let body = client::form(&fields.map(|(name, value)| (name, value.to_owned())));
    let answer = signer.post(client, "sts", address, &[("content-type", FORM)], body)?;
    let answer = String::from_utf8_lossy(&answer).into_owned();
    client.fetcher.tokens().keep(cache_key, answer.clone(), TOKEN_LIFE);
    Ok(answer)
}

impl<'a> Signer<'a> {
    /// The three values are in base64's alphabet, so XML escapes nothing in them.
    fn of_role(&self, answer: &'a str) -> Option<Self> {
        let element = |name| Some(answer.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
        let session = Some(element("SessionToken")?);
        Some(Self { id: element("AccessKeyId")?, secret: element("SecretAccessKey")?, session, region: self.region })
    }

    /// With Signature Version 4.
    fn post(
        &self,
        client: &Client<'_>,
        service: &str,
        address: &Address,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Vec<u8>> {
        let now = Timestamp::now();
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let host = address.authority();
        let mut headers = headers.to_vec();
        headers.extend([("host", &*host), ("x-amz-date", &*time)]);
        headers.extend(self.session.map(|session| ("x-amz-security-token", session)));
        headers.sort_unstable();

        let digest = |text: &str| hex::encode(Sha256::digest(text));
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", address.path, digest(&body));
        let scope = format!("{}/{}/{service}/aws4_request", now.strftime("%Y%m%d"), self.region);
        let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(&request));
        let mut signature = format!("AWS4{}", self.secret).into_bytes();
        for part in scope.split('/').chain([&*statement]) {
            signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signature), part.as_bytes()).as_ref().to_vec();
        }
        let signature = hex::encode(signature);
        let login =
            format!("AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}", self.id);
        headers.push(("authorization", &login));
        client.post(address, &headers, body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_can_name_only_a_region_of_aws() {
        assert_eq!(place("arn:aws:kms:eu-west-1:1:key/a"), Some(("eu-west-1", "amazonaws.com")));
        assert_eq!(place("arn:aws-cn:kms:cn-north-1:1:alias/a:b"), Some(("cn-north-1", "amazonaws.com.cn")));
        for region in ["", "s3", "s3-us-west-2", "example.com/a-1", "example.com#-1", "a@b-1"] {
            assert_eq!(place(&format!("arn:aws:kms:{region}:1:key/a")), None, "{region}");
        }
    }
}

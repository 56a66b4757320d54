//! Whether a push was sent by someone who has the token. Every comparison takes the same time wherever it fails.

use aws_lc_rs::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512, Key};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;

/// Each holds an HMAC of the body in hex, after the name of its hash and `=`. Without a name it is SHA-256.
const SIGNATURES: [&str; 3] = ["x-hub-signature-256", "x-hub-signature", "x-signature"];
const PLAIN_TOKEN: &str = "x-gitlab-token";

pub fn is_authentic(token: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let is_token = |sent: &http::HeaderValue| {
        let key = Key::new(HMAC_SHA256, token);
        hmac::verify(&key, sent.as_bytes(), hmac::sign(&key, token).as_ref()).is_ok()
    };
    headers.get(PLAIN_TOKEN).is_some_and(is_token)
        || SIGNATURES.into_iter().find_map(header).is_some_and(|signature| signs(signature, token, body))
        || is_standard_webhook(token, header, body) == Some(true)
}

fn signs(signature: &str, token: &[u8], body: &[u8]) -> bool {
    let (algorithm, digits) = match signature.split_once('=').unwrap_or(("sha256", signature)) {
        ("sha1", digits) => (HMAC_SHA1_FOR_LEGACY_USE_ONLY, digits),
        ("sha256", digits) => (HMAC_SHA256, digits),
        ("sha512", digits) => (HMAC_SHA512, digits),
        _ => return false,
    };
    hex::decode(digits).is_ok_and(|mac| hmac::verify(&Key::new(algorithm, token), body, &mac).is_ok())
}

/// GitLab's signing tokens follow the Standard Webhooks specification. The time is not judged: a replay only checks.
fn is_standard_webhook<'a>(token: &[u8], header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> Option<bool> {
    let signatures = header("webhook-signature")?;
    let key = match token.strip_prefix(b"whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok()?,
        None => token.to_vec(),
    };
    let mut mac = hmac::Context::with_key(&Key::new(HMAC_SHA256, &key));
    mac.update(format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?).as_bytes());
    mac.update(body);
    let mac = mac.sign();
    let mut sent = signatures.split(' ').filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
    Some(sent.any(|sent| aws_lc_rs::constant_time::verify_slices_are_equal(&sent, mac.as_ref()).is_ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those of `openssl dgst -hmac`.
    #[test]
    fn each_senders_signature_holds_only_for_its_token_and_body() {
        for (token, name, value) in [
            ("abc", "x-hub-signature", "sha256=19092633e5aa9a849dfcc9d2df4e76db2df1fcba7f38915f2c7833bd8a510f2f"),
            ("abc", "x-signature", "19092633e5aa9a849dfcc9d2df4e76db2df1fcba7f38915f2c7833bd8a510f2f"),
            ("abc", "x-signature", "sha1=db5c76f4264d0ad96cf21baec394964b4b8ce580"),
            (
                "abc",
                "x-signature",
                "sha512=e141498ea8cf64623ef8ef215e953ba2a2c4338f8010e0270a88c5e37aff7f9f5cadff6b0b2d848e80406d629a184f23ab3171194aa81046594a22d212035fd3",
            ),
            ("whsec_YWJj", "webhook-signature", "v1,b2xk v1,X42uYEW7zEBTPg+7V5y+Weo66/T3r35GxzfPHBK8aRU="),
        ] {
            let all = [(name, value), ("webhook-id", "7"), ("webhook-timestamp", "1800000000")];
            let headers =
                all.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert!(is_authentic(token.as_bytes(), &headers, b"{}"), "{value}");
            assert!(
                !is_authentic(token.as_bytes(), &headers, b"{ }") && !is_authentic(b"abd", &headers, b"{}"),
                "{value}"
            );
        }
    }
}

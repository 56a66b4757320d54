//! A private sigstore on loopback, for the real cosign to sign against: stand-ins for Fulcio and Rekor, and openssl as
//! the timestamp authority.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use sigstore_verify::crypto::KeyPair;
use sigstore_verify::types::{DerCertificate, DerPublicKey};

use super::signing::{LAYOUTS, OFFLINE, Signer};
use super::tools::{Home, run};
use super::web::{Reply, Request, WebServer, sha256};
use super::{Value, json};

pub const ISSUER: &str = "https://login.example.com";
pub const SUBJECT: &str = "ci@example.com";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// The certificate has expired by the time that the log gives.
    Late,
    /// The log answers with its entry for the signature before.
    OtherEntry,
    /// The certificate was never shown to the certificate log.
    Unlogged,
}

pub struct Sigstore {
    server: WebServer,
    services: Arc<Services>,
}

struct Services {
    authority: KeyPair,
    certificate_log: KeyPair,
    log: KeyPair,
    clock: Home,
    fault: Mutex<Fault>,
    last_entry: Mutex<Value>,
}

impl Sigstore {
    pub fn start() -> Self {
        let [authority, certificate_log, log] = [(); 3].map(|()| KeyPair::generate_ecdsa_p256().unwrap());
        let (fault, last_entry) = (Mutex::new(Fault::None), Mutex::default());
        let services = Arc::new(Services { authority, certificate_log, log, clock: clock(), fault, last_entry });
        let shared = services.clone();
        let server = WebServer::http(move |request| match &*request.path {
            "/api/v1/signingCert" => {
                let body: Value = serde_json::from_slice(&request.body).unwrap();
                let key = String::from_utf8(unb64(&body["publicKey"]["content"])).unwrap();
                Reply { status: 201, ..Reply::ok(shared.certify(&key).concat()) }
            }
            "/api/v2/signingCert" => {
                let body: Value = serde_json::from_slice(&request.body).unwrap();
                let chain = shared.certify(body["publicKeyRequest"]["publicKey"]["content"].as_str().unwrap());
                Reply::ok(json!({"signedCertificateEmbeddedSct": {"chain": {"certificates": chain}}}).to_string())
            }
            "/api/v1/log/entries" => shared.record(request),
            "/timestamp" => shared.stamp(request),
            _ => Reply { status: 404, ..Reply::ok("") },
        });
        Self { server, services }
    }

    /// Its `trusted_root.json`.
    pub fn root(&self) -> Value {
        let Services { certificate_log, log, clock, .. } = &*self.services;
        let since = json!({"start": "2020-01-01T00:00:00Z"});
        let log_of = |key: &KeyPair| {
            let public =
                json!({"rawBytes": b64(public(key)), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since});
            let id = json!({"keyId": b64(Sha256::digest(self::public(key)))});
            json!([{"baseUrl": self.server.url, "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": id}])
        };
        let authority_of = |chain: &[Vec<u8>]| {
            let chain: Vec<_> = chain.iter().map(|der| json!({"rawBytes": b64(der)})).collect();
            let subject = json!({"organization": "test", "commonName": "test"});
            json!([{"subject": subject, "uri": self.server.url, "certChain": {"certificates": chain}, "validFor": since}])
        };
        let read = |file| DerCertificate::from_pem(&clock.read(file)).unwrap().as_bytes().to_vec();
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": log_of(log),
            "ctlogs": log_of(certificate_log),
            "certificateAuthorities": authority_of(&[self.services.root_certificate()]),
            "timestampAuthorities": authority_of(&["tsa.crt", "ca.crt"].map(read)),
        })
    }

    /// Has cosign sign as [`SUBJECT`], and enter that in the log.
    pub fn sign(&self, signer: &Signer, layout: &str, reference: &str, fault: Fault) {
        *self.services.fault.lock().unwrap() = fault;
        // cosign would refuse the certificates that are faulty on purpose.
        let services = format!("--fulcio-url {0} --rekor-url {0} --insecure-skip-verify", self.server.url);
        self.run(signer, &format!("--use-signing-config=false {services} {layout} {reference}"));
    }

    /// The same with a timestamp in the place of the log.
    pub fn sign_with_timestamp(&self, signer: &Signer, layout: &str, reference: &str) {
        if layout == LAYOUTS[1] {
            return self.sign_with_config(signer, false, reference);
        }
        let services = format!("--fulcio-url {0} --timestamp-server-url {0}/timestamp", self.server.url);
        self.run(signer, &format!("{OFFLINE} {services} {layout} {reference}"));
    }

    /// As cosign 3 signs by default, but with these services in the place of the public ones.
    pub fn sign_with_config(&self, signer: &Signer, has_log: bool, reference: &str) {
        let service = |path: &str| {
            let (url, since) = (format!("{}{path}", self.server.url), json!({"start": "2020-01-01T00:00:00Z"}));
            json!([{"url": url, "majorApiVersion": 1, "validFor": since, "operator": "test"}])
        };
        let config = json!({
            "mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json",
            "caUrls": service(""),
            "tsaUrls": service("/timestamp"),
            "tsaConfig": {"selector": "ANY"},
            "rekorTlogUrls": if has_log { service("") } else { json!([]) },
            "rekorTlogConfig": {"selector": "ANY"},
        });
        signer.home.write("services.json", config.to_string());
        self.run(signer, &format!("--signing-config services.json {reference}"));
    }

    /// Fails unless cosign itself accepts the signature.
    pub fn cross_check(&self, signer: &Signer, layout: &str, reference: &str) {
        let who = format!("--certificate-identity {SUBJECT} --certificate-oidc-issuer {ISSUER}");
        let own = format!("--trusted-root root.json --rekor-url {}", self.server.url);
        run(&mut signer.cosign(), &format!("verify {layout} {own} {who} {reference}"));
    }

    fn run(&self, signer: &Signer, rest: &str) {
        signer.home.write("root.json", self.root().to_string());
        let claims = json!({"iss": ISSUER, "sub": SUBJECT, "email": SUBJECT, "email_verified": true});
        let parts = [r#"{"alg":"RS256"}"#, &claims.to_string(), "unchecked"];
        signer.home.write("token", parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join("."));
        run(&mut signer.cosign(), &format!("sign --yes --trusted-root root.json --identity-token token {rest}"));
    }
}

fn clock() -> Home {
    let home = Home::new();
    let request = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    home.run(&format!("{request} -subj /CN=clock -keyout ca.key -out ca.crt -addext keyUsage=critical,keyCertSign"));
    home.run(&format!(
        "{request} -subj /CN=tsa -keyout tsa.key -out tsa.crt -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
        -addext keyUsage=critical,digitalSignature -addext extendedKeyUsage=critical,timeStamping"
    ));
    let settings =
        "serial=serial\nsigner_digest=sha256\ndefault_policy=2.5.29.32.0\ndigests=sha256\ness_cert_id_alg=sha256";
    home.write("tsa.cnf", format!("[tsa]\ndefault_tsa=own\n[own]\n{settings}\n"));
    home
}

impl Services {
    fn stamp(&self, request: &Request) -> Reply {
        self.clock.write("query", &request.body);
        self.clock.run("openssl ts -reply -config tsa.cnf -queryfile query -signer tsa.crt -inkey tsa.key -out reply");
        let body = std::fs::read(self.clock.0.join("reply")).unwrap();
        Reply { body, ..Reply::with_header(200, "Content-Type: application/timestamp-reply") }
    }

    fn root_certificate(&self) -> Vec<u8> {
        let is_authority = extension("551d13", true, &der(0x30, &[&hex("0101ff")]));
        let extensions = [is_authority, extension("551d0f", true, &hex("03020106"))];
        let life = [UNIX_EPOCH + HOUR * 24 * 365 * 50, UNIX_EPOCH + HOUR * 24 * 365 * 79];
        self.certificate(&to_be_signed(&name(), &public(&self.authority), life, &extensions))
    }

    /// The chain for a public key, all in PEM.
    fn certify(&self, key: &str) -> [String; 2] {
        let key = DerPublicKey::from_pem(key).unwrap();
        let fault = *self.fault.lock().unwrap();
        let now = SystemTime::now();
        let life = if fault == Fault::Late { [now - 2 * HOUR, now - HOUR] } else { [now - HOUR, now + HOUR] };
        let mut extensions = vec![
            extension("551d0f", true, &hex("03020780")),
            extension("551d25", false, &der(0x30, &[&oid("2b06010505070303")])),
            extension("551d11", true, &der(0x30, &[&der(0x81, &[SUBJECT.as_bytes()])])),
            extension("2b0601040183bf300101", false, ISSUER.as_bytes()),
            extension("2b0601040183bf300108", false, &der(0x0c, &[ISSUER.as_bytes()])),
        ];
        let body = |extensions: &[Vec<u8>]| to_be_signed(&der(0x30, &[]), key.as_bytes(), life, extensions);
        if fault != Fault::Unlogged {
            extensions.push(self.certificate_timestamp(&body(&extensions), life[0]));
        }
        let chain = [self.certificate(&body(&extensions)), self.root_certificate()];
        chain.map(|der| DerCertificate::new(der).to_pem() + "\n")
    }

    /// The extension of RFC 6962 with the certificate log's promise.
    fn certificate_timestamp(&self, precertificate: &[u8], time: SystemTime) -> Vec<u8> {
        let sized =
            |bytes: &[u8], width: usize| [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat();
        let time = (seconds(time) * 1000).to_be_bytes();
        let issuer = Sha256::digest(public(&self.authority));
        let signed = [&[0, 0][..], &time, &[0, 1], &issuer, &sized(precertificate, 3), &[0, 0]].concat();
        let id = Sha256::digest(public(&self.certificate_log));
        let promise = [&[0][..], &id, &time, &[0, 0, 4, 3], &sized(&sign(&self.certificate_log, &signed), 2)].concat();
        extension("2b06010401d679020402", false, &der(0x04, &[&sized(&sized(&promise, 2), 2)]))
    }

    fn certificate(&self, body: &[u8]) -> Vec<u8> {
        der(0x30, &[body, &algorithm(), &der(0x03, &[&[0], &sign(&self.authority, body)])])
    }

    /// Each entry is the only one in its tree.
    fn record(&self, request: &Request) -> Reply {
        let mut entry: Value = serde_json::from_slice(&request.body).unwrap();
        if entry["kind"] == "dsse" {
            let proposed = entry["spec"]["proposedContent"].take();
            let text = proposed["envelope"].as_str().unwrap();
            let envelope: Value = text.parse().unwrap();
            let hash = |bytes: &[u8]| json!({"algorithm": "sha256", "value": sha256(bytes)});
            entry["spec"] = json!({
                "envelopeHash": hash(text.as_bytes()),
                "payloadHash": hash(&unb64(&envelope["payload"])),
                "signatures": [{"signature": envelope["signatures"][0]["sig"], "verifier": proposed["verifiers"][0]}],
            });
        }
        entry.sort_all_objects();
        let before = std::mem::replace(&mut *self.last_entry.lock().unwrap(), entry.clone());
        let body = if *self.fault.lock().unwrap() == Fault::OtherEntry { before } else { entry }.to_string();

        let id = Sha256::digest(public(&self.log));
        let root = Sha256::digest([&[0], body.as_bytes()].concat());
        let note = format!("log - 1\n1\n{}\n", b64(root));
        let checkpoint = format!("{note}\n— log {}\n", b64([&id[..4], &sign(&self.log, note.as_bytes())].concat()));
        let time = seconds(SystemTime::now());
        let mut answer = json!({"body": b64(body), "integratedTime": time, "logID": hex::encode(id), "logIndex": 0});
        let promise = b64(sign(&self.log, answer.to_string().as_bytes()));
        let proof = json!({"checkpoint": checkpoint, "hashes": [], "logIndex": 0, "rootHash": hex::encode(root), "treeSize": 1});
        answer["verification"] = json!({"signedEntryTimestamp": promise, "inclusionProof": proof});
        let headers = format!("Content-Type: application/json\r\nETag: {}", hex::encode(root));
        let body = json!({hex::encode(root): answer}).to_string().into();
        Reply { body, ..Reply::with_header(201, &headers) }
    }
}

fn to_be_signed(subject: &[u8], key: &[u8], life: [SystemTime; 2], extensions: &[Vec<u8>]) -> Vec<u8> {
    let time = |time| {
        let digits = humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':', 'T'], "");
        der(0x17, &[&digits.as_bytes()[2..]])
    };
    let life = der(0x30, &[&time(life[0]), &time(life[1])]);
    let extensions = der(0xa3, &[&der(0x30, &[&extensions.concat()])]);
    let version_and_serial = hex("a003020102020101");
    der(0x30, &[&version_and_serial, &algorithm(), &name(), &life, subject, key, &extensions])
}

fn name() -> Vec<u8> {
    der(0x30, &[&der(0x31, &[&der(0x30, &[&oid("550403"), &der(0x0c, &[b"test"])])])])
}

/// ECDSA with SHA-256.
fn algorithm() -> Vec<u8> {
    der(0x30, &[&oid("2a8648ce3d040302")])
}

fn extension(id: &str, is_critical: bool, value: &[u8]) -> Vec<u8> {
    der(0x30, &[&oid(id), &hex(if is_critical { "0101ff" } else { "" }), &der(0x04, &[value])])
}

fn oid(digits: &str) -> Vec<u8> {
    der(0x06, &[&hex(digits)])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let [high, low] = u16::try_from(content.len()).unwrap().to_be_bytes();
    let head = match content.len() {
        ..0x80 => vec![tag, low],
        0x80..0x100 => vec![tag, 0x81, low],
        _ => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn public(key: &KeyPair) -> Vec<u8> {
    key.public_key_der().unwrap().as_bytes().to_vec()
}

fn sign(key: &KeyPair, message: &[u8]) -> Vec<u8> {
    key.sign(message).unwrap().as_bytes().to_vec()
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn hex(digits: &str) -> Vec<u8> {
    hex::decode(digits).unwrap()
}

fn b64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn unb64(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}

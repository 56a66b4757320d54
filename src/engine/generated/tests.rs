use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sha2::{Digest, Sha256};

use super::decide::{Policy, decide};
use super::fields::Field;
use super::hashes::is_hash_of;

/// What a template gives for each of three renders: the fresh one, the second, and the one that is live.
const RANDOM: [&str; 3] = ["Fq7Lm2Xc9Rt4Bn6V", "Aw3Kd8Zp1Hy5Gs0J", "Lv5Te9Uo2Ni7Cb4M"];

fn key(name: &str, [fresh, again, live]: [String; 3]) -> Field {
    let live = Some(live).filter(|live| !live.is_empty());
    Field { name: name.to_owned(), key: Some(name.to_owned()), fresh, again, live, ..Field::default() }
}

/// `now` and `before` are the template, with `{}` for the random text.
fn templated(now: &str, before: &str) -> [String; 3] {
    [now.replace("{}", RANDOM[0]), now.replace("{}", RANDOM[1]), before.replace("{}", RANDOM[2])]
}

fn decided(fields: &[Field], passwords: &[&str]) -> (Vec<String>, Vec<String>) {
    let passwords: Vec<_> = passwords.iter().map(|password| (*password).to_owned()).collect();
    let decision = decide(fields, &passwords, Policy::default());
    (decision.values, decision.warnings.iter().map(|warning| warning.message().to_owned()).collect())
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn bcrypt(password: &str, salt: u8) -> String {
    bcrypt::hash_with_salt(password, 4, [salt; 16]).unwrap().to_string()
}

#[test]
fn a_random_part_stays_and_the_text_around_it_follows_the_inputs() {
    for (now, before) in [
        ("{}", "{}"),
        ("postgres://app:{}@new-host/db", "postgres://app:{}@host/db"),
        ("postgres://other:{}@new-host/db", "postgres://app:{}@host/db"),
        ("added: true\nsalt: {}\nport: 81\n", "salt: {}\nport: 80\n"),
        ("{}@new-host", "{}@host"),
        ("a='{}',n=6,b='{}'", "a='{}',n=5,b='{}'"),
    ] {
        let expected = now.replace("{}", RANDOM[2]);
        assert_eq!(decided(&[key("a", templated(now, before))], &[]), (vec![expected], vec![]), "{now}");
    }
}

#[test]
fn a_password_that_someone_chose_is_kept_whatever_its_length() {
    assert_eq!(decided(&[key("a", templated("{}", "chosen by hand"))], &[]).0, ["chosen by hand"]);
}

#[test]
fn a_new_part_takes_no_fixed_text_for_its_live_value() {
    let (values, warnings) =
        decided(&[key("a", templated("host: abcdefghijklmnop\nsalt: {}\n", "host: abcdefghijklmnop\n"))], &[]);
    assert_eq!(values, [format!("host: abcdefghijklmnop\nsalt: {}\n", RANDOM[0])]);
    assert!(warnings[0].starts_with("a has a generated part that is new"), "{warnings:?}");
}

#[test]
fn what_holds_a_kept_value_gets_it_too() {
    let encoded = |texts: [String; 3]| texts.map(|text| format!(r#"{{"auth":"{}"}}"#, BASE64_STANDARD.encode(text)));
    let outside = Field { key: None, ..key("env", templated("--password={}", "")) };
    let fields =
        [key("password", templated("{}", "{}")), key("auth", encoded(templated("other:{}", "app:{}"))), outside];
    let auth = format!(r#"{{"auth":"{}"}}"#, BASE64_STANDARD.encode(format!("other:{}", RANDOM[2])));
    assert_eq!(decided(&fields, &[]).0, [RANDOM[2].to_owned(), auth, format!("--password={}", RANDOM[2])]);
}

#[test]
fn what_no_secret_holds_is_kept_only_on_request() {
    let fields = [Field { key: None, ..key("rollme", templated("{}", "{}")) }];
    assert_eq!(decided(&fields, &[]).0, [RANDOM[0]]);
    assert_eq!(decide(&fields, &[], Policy { keeps_all: true, ..Policy::default() }).values, [RANDOM[2]]);
}

#[test]
fn a_renewed_value_is_new_everywhere() {
    let fields = [
        Field { is_renewed: true, ..key("a", templated("{}", "{}")) },
        key("url", templated("db://u:{}@h", "db://u:{}@h")),
    ];
    assert_eq!(decided(&fields, &[]), (vec![RANDOM[0].to_owned(), format!("db://u:{}@h", RANDOM[0])], vec![]));
}

#[test]
fn a_bcrypt_hash_stays_only_while_its_password_does() {
    let line = |password, salt| format!("admin:{}", bcrypt(password, salt));
    let field = |before| [key("auth", [line("now", 1), line("now", 2), line(before, 3)])];
    assert_eq!(decided(&field("now"), &["other", "now"]), (vec![line("now", 3)], vec![]));
    assert_eq!(decided(&field("before"), &["other", "now"]), (vec![line("now", 1)], vec![]));

    let (values, warnings) = decided(&field("now"), &["other"]);
    assert_eq!(values, [line("now", 1)]);
    assert!(warnings[0].starts_with("auth gets a new value"), "{warnings:?}");
}

#[test]
fn a_new_hash_of_a_kept_password_is_of_the_kept_one() {
    let hash = key("hash", [bcrypt(RANDOM[0], 1), bcrypt(RANDOM[1], 2), String::new()]);
    let (values, _) = decided(&[key("password", templated("{}", "{}")), hash], &[]);
    assert!(is_hash_of(&values[1], RANDOM[2]));
}

#[test]
fn a_digest_follows_its_salt_and_its_password() {
    let digests = templated("{}:now", "{}:before").map(|text| sha256(&text));
    let fields = [key("salt", templated("{}", "{}")), key("hash", digests.clone())];
    assert_eq!(decided(&fields, &["now"]), (vec![RANDOM[2].to_owned(), sha256(&format!("{}:now", RANDOM[2]))], vec![]));

    let (values, warnings) = decided(&fields[1..], &["now"]);
    assert_eq!(values, [digests[2].clone()]);
    assert!(warnings[0].starts_with("hash keeps its live value, but"), "{warnings:?}");
}

#[test]
fn a_time_stays_whole() {
    for times in [
        ["2027-01-02T03:04:05Z", "2027-01-02T03:04:06Z", "2026-12-31T23:59:05Z"],
        [
            "2027-01-02 03:04:05.1 +0000 UTC m=+0.05",
            "2027-01-02 03:04:06.25 +0000 UTC m=+0.04",
            "2026-12-31 23:59:59.125 +0000 UTC m=+0.1",
        ],
        ["20270102030405", "20270102030406", "20261231235959"],
    ] {
        assert_eq!(decided(&[key("a", times.map(str::to_owned))], &[]).0, [times[2]]);
    }
}

/// As a template writes a password into a text, beside a host.
fn escaped(way: usize, password: &str) -> String {
    let json = serde_json::to_string(password).unwrap();
    let query = percent_encoding::utf8_percent_encode(password, percent_encoding::NON_ALPHANUMERIC).to_string();
    let query = [("%20", "+"), ("%2D", "-"), ("%2E", "."), ("%5F", "_"), ("%7E", "~")]
        .iter()
        .fold(query, |text, (from, to)| text.replace(from, to));
    match way {
        0 => format!("amqp://user:{query}@<host>/"),
        1 => format!(
            r#"{{"password":{},"host":"<host>"}}"#,
            json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
        ),
        2 => format!("password = {json}\nhost = <host>\n"),
        _ if password.starts_with(char::is_alphanumeric) => format!("password: {password}\nhost: <host>\n"),
        _ => format!("password: '{}'\nhost: <host>\n", password.replace('\'', "''")),
    }
}

fn three(pattern: &'static str) -> impl Strategy<Value = [String; 3]> {
    [pattern, pattern, pattern]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn unchanged_inputs_give_the_live_value(
        random in prop_oneof![three("[A-Za-z0-9]{10}"), three("[0-9]{6}"), three("[ -~]{24}"), three("[A-Za-z0-9+/]{22}==")],
        (before, after) in prop::sample::select(vec![("", ""), ("key = \"", "\"\nnext = 1\n"), ("db://user:", "@host/db")]),
    ) {
        prop_assume!(random[0] != random[1]);
        let texts = random.map(|random| format!("{before}{random}{after}"));
        let live = texts[2].clone();
        prop_assert_eq!(decided(&[key("a", texts)], &[]).0, [live]);
    }

    #[test]
    fn an_escaped_copy_follows_its_password(random in three("[ -~]{24}"), way in 0..4_usize, is_renewed: bool) {
        let mut texts = random.clone().map(|password| escaped(way, &password));
        texts[2] = texts[2].replace("<host>", "earlier");
        let fields = [Field { is_renewed, ..key("password", random.clone()) }, key("config", texts)];
        let password = &random[if is_renewed { 0 } else { 2 }];
        prop_assert_eq!(decided(&fields, &[]), (vec![password.clone(), escaped(way, password)], vec![]));
    }

    #[test]
    fn an_escaped_password_stays_in_an_unchanged_text(random in three("[ -~]{24}"), way in 0..4_usize) {
        let texts = random.map(|password| escaped(way, &password));
        let live = texts[2].clone();
        prop_assert_eq!(decided(&[key("config", texts)], &[]).0, [live]);
    }

    #[test]
    fn no_text_makes_it_panic(texts in three("(é|a|b|=|\n|:|QUJD|\\$2a\\$){0,12}")) {
        prop_assert_eq!(decided(&[key("a", texts)], &[]).0.len(), 1);
    }
}

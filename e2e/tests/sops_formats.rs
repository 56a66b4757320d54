//! What the real `sops` decrypts, trel decrypts alike.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;

use crate::support::tools::{Home, run};
use crate::support::*;

const SCALARS: &[&str] = &[
    "word",
    "''",
    "~",
    "true",
    "False",
    "'yes'",
    "0",
    "-7",
    "0x1f",
    "'0644'",
    "1.5",
    "1.0",
    "1e21",
    "1e-7",
    "'1.0'",
    "4294967296",
    "2030-01-31",
    "2030-01-31 18:00:00",
    "2030-01-31T18:00:00.50+02:00",
    "'2030-01-31'",
    r#""a\n b \n""#,
    r#""\té😀""#,
    "'a: b # c'",
    "'ENC[not really]'",
    "!!binary aGk=",
    "[]",
    "{}",
    "*common",
];
const KEYS: &[&str] = &["a", "key", "b_unencrypted", "c_enc", "'d:e'", "'1'", "é", "data"];
const TEXTS: &[&str] = &["word", "", "a=b c", "é", "a#b", "a;b", " padded ", "it's", "a`b", "one\ntwo", "1.0", "a\\b"];
const RULES: &[&str] = &[
    "",
    "--mac-only-encrypted",
    "--encrypted-suffix _enc",
    "--encrypted-regex ^(key|a)$",
    "--encrypted-regex ^(key|a)$ --mac-only-encrypted",
    "--unencrypted-regex ^(key|<<)$",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn some_keys<'a>(random: &mut Rng, choices: &[&'a str]) -> Vec<&'a str> {
    choices.iter().copied().filter(|key| *key == "key" || random.bool()).collect()
}

fn yaml(random: &mut Rng, depth: usize) -> String {
    match random.usize(..4) {
        _ if depth == 0 => pick(random, SCALARS).to_owned(),
        0 => format!("[{}]", [(); 3].map(|()| yaml(random, depth - 1)).join(", ")),
        _ => {
            let keys = some_keys(random, KEYS);
            let mut entries: Vec<_> = keys.iter().map(|key| format!("{key}: {}", yaml(random, depth - 1))).collect();
            let merge = pick(random, &["z: 1", "<<: *common", "<<: [*common, {a: 2, z: 3}]"]);
            entries.insert(random.usize(..=entries.len()), merge.to_owned());
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn ini(random: &mut Rng) -> String {
    let mut text = String::new();
    for header in ["", "[one]\n", "[two words]\n", "[one]\n"] {
        text += header;
        for key in some_keys(random, &["a", "key", "c_enc", "b_unencrypted", "`d=e`", "é"]) {
            text += &format!("{key} = \"\"\"{}\"\"\"\n", pick(random, TEXTS));
        }
    }
    text + "[empty]\n"
}

fn dotenv(random: &mut Rng) -> String {
    let keys = some_keys(random, &["a", "key", "c_enc", "b_unencrypted", "a"]);
    keys.iter().map(|key| format!("{key}={}\n", pick(random, TEXTS).replace('\n', "\\n"))).collect()
}

/// The file as it ends up in a Secret.
fn generated(home: &Home, name: &str) -> Result<String, String> {
    home.write("app/kustomization.yaml", format!("secretGenerator: [{{name: a, files: [{name}]}}]"));
    Ok(decoded(&home.render("app")?[0]["data"][name]))
}

pub fn decoded(entry: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(entry.as_str().unwrap().replace('\n', "")).unwrap()).unwrap()
}

#[test]
fn random_files_come_out_as_sops_decrypts_them() {
    let (home, mut random) = (Home::new(), Rng::with_seed(1));
    home.age_key();
    let mut flat = Vec::new();
    for (index, rule) in RULES.iter().enumerate() {
        let head = "apiVersion: example.com/v1\nkind: Widget\ncommon: &common {a: shared, key: 1}";
        let mut manifest =
            |name| format!("{head}\nmetadata: {{name: {name}{index}}}\nspec: {}\n", yaml(&mut random, 3));
        let (as_yaml, as_json) = (format!("{}---\n{}", manifest("a"), manifest("b")), manifest("c"));
        for (name, content, format) in
            [("yaml", as_yaml, ""), ("json", as_json, "--input-type yaml --output-type json")]
        {
            home.encrypt(&format!("sealed/{index}.{name}"), content, &format!("{rule} {format}"));
            home.write(&format!("plain/{index}.{name}"), home.run(&format!("sops -d sealed/{index}.{name}")));
        }
        for (name, content) in
            [(format!("{index}.ini"), ini(&mut random)), (format!("{index}.env"), dotenv(&mut random))]
        {
            let sealed = home.encrypt(&format!("app/{name}"), content, rule);
            home.write(&format!("app/crlf-{name}"), format!("\u{feff}{}", sealed.replace('\n', "\r\n")));
            let expected = home.run(&format!("sops -d app/{name}"));
            flat.extend([(format!("crlf-{name}"), expected.clone()), (name, expected)]);
        }
    }
    let expected = home.render("plain").unwrap();
    assert_eq!(expected.len(), 3 * RULES.len());
    assert_eq!(home.render("sealed").unwrap(), expected);

    let names: Vec<_> = flat.iter().map(|(name, _)| name).collect();
    home.write("app/kustomization.yaml", json!({"secretGenerator": [{"name": "a", "files": names}]}).to_string());
    let secret = home.render("app").unwrap().remove(0);
    for (name, expected) in &flat {
        assert_eq!(decoded(&secret["data"][name]), *expected, "{name}");
    }
}

#[test]
fn the_mac_is_checked_as_sops_checks_it() {
    let home = Home::new();
    home.age_key();
    let content = "open:\n- .inf\n- -.inf\n- .nan\n- ENC[AES256_GCM,quoted]\nsealed:\n  a: .inf\n";
    let full = home.encrypt("app/a.yaml", content, "--encrypted-regex ^sealed$");
    assert_eq!(generated(&home, "a.yaml").unwrap(), content);

    let partial = home.encrypt("app/a.yaml", content, "--encrypted-regex ^sealed$ --mac-only-encrypted");
    for (changed, is_taken) in [
        (full.replace("Z\"\n", ".000+00:00\"\n"), true),
        (full.replace("\nsops:\n", "\n\"sops\": # A comment.\n"), true),
        (full.replace("- .inf", "- 1"), false),
        (full.replace("\nsops:\n", "\n=======\nsops:\n"), false),
        (format!("{full}---\n{full}"), false),
        (partial.replace("- .inf", "- 1"), true),
        (partial.replace("sealed:\n", "sealed:\n    b: planted\n"), false),
    ] {
        assert!(changed != full && changed != partial);
        home.write("app/a.yaml", &changed);
        assert_eq!(home.command("sops").args(["-d", "app/a.yaml"]).output().unwrap().status.success(), is_taken);
        let result = generated(&home, "a.yaml");
        assert_eq!(result.is_ok(), is_taken, "{changed}\n{result:?}");
        assert!(result.is_ok_and(|plain| plain.ends_with("sealed:\n  a: .inf\n")) || !is_taken);
    }
}

#[test]
fn a_key_that_is_split_needs_enough_of_its_groups() {
    let home = Home::new();
    let keys = [(); 3].map(|()| (home.age_key(), home.run("age-keygen -y .config/sops/age/keys.txt")));
    let groups = keys.each_ref().map(|(_, recipient)| json!({"age": [recipient.trim()]}));
    home.write(".sops.yaml", json!({"creation_rules": [{"shamir_threshold": 2, "key_groups": groups}]}).to_string());
    for (name, content) in [("a.yaml", "a: b\n"), ("a.env", "a=b\n"), ("a.ini", "[a]\nb = c\n")] {
        home.write(&format!("app/{name}"), content);
        run(&mut home.command("sops"), &format!("--encrypt --in-place app/{name}"));
        for held in [&[0, 2][..], &[1, 2], &[1]] {
            home.write(".config/sops/age/keys.txt", held.iter().map(|index| &*keys[*index].0).collect::<String>());
            match generated(&home, name) {
                Ok(plain) => assert_eq!((&*plain, held.len()), (content, 2)),
                Err(error) if held.len() == 1 => assert_has(&error, &["needs 2 of its 3 key groups", keys[0].1.trim()]),
                Err(error) => panic!("{error}"),
            }
        }
    }
}

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn file(text: &str) -> Arc<SourceFile> {
    Arc::new(SourceFile::new("in.yml", text))
}

fn node(text: &str) -> Node {
    read_one(&file(text)).unwrap()
}

fn json(text: &str, flavor: Flavor) -> String {
    Json::default().write(&read_with(&file(text), flavor).unwrap()[0]).unwrap()
}

fn error(text: &str) -> String {
    read(&file(text)).unwrap_err().to_string()
}

#[test]
fn numbers_and_booleans_follow_each_tool() {
    let text = "[0644, 1_000, 1e3, 0x1F, 089, 1e400, yes, n, 2024-01-01, '1']";
    assert_eq!(json(text, Flavor::Kubectl), r#"[420,1000,1000,31,89,"1e400",true,false,"2024-01-01","1"]"#);
    assert_eq!(json(text, Flavor::Kustomize), r#"[420,1000,1000,31,89,"1e400","yes","n","2024-01-01","1"]"#);
}

#[test]
fn merge_keys_and_duplicates_follow_each_tool() {
    let text = "{a: own, <<: {a: merged, b: merged}, b: own}";
    assert_eq!(json(text, Flavor::Kubectl), r#"{"a":"merged","b":"own"}"#);
    assert_eq!(json(text, Flavor::Kustomize), r#"{"a":"own","b":"own"}"#);
    assert_eq!(json("a: 1\na: 2", Flavor::Kubectl), r#"{"a":2}"#);
    let refusal = read_with(&file("a: 1\na: 2"), Flavor::Kustomize).unwrap_err();
    assert_eq!(refusal.to_string(), "in.yml:2: the key `a` is given twice (in.yml:1: first given here)");
}

#[test]
fn nodes_know_the_line_of_their_key_or_dash() {
    let root = node("a:\n  b: 1\nlist:\n- # note\n\n  c: 1\n-\n- |\n  text\n- # empty\n- - x\n");
    assert_eq!(root.at(&["a", "b"]).unwrap().origin.to_string(), "in.yml:2");
    let lines: Vec<_> = root.get("list").unwrap().items().iter().map(|item| item.origin.line()).collect();
    assert_eq!(lines, [4, 7, 8, 10, 11]);
}

#[test]
fn files_as_editors_save_them_read_alike() {
    let clean = "é: |\n  one\n  two\nb: [1]\n";
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let variants =
        [clean.replace('\n', "\r\n").into_bytes(), format!("\u{feff}---\n---\n{clean}...\n").into_bytes(), utf16];
    for bytes in variants {
        assert_eq!(read_one(&Arc::new(SourceFile::decode("in.yml", &bytes).unwrap())).unwrap(), node(clean));
    }
    let refusal = SourceFile::decode("in.yml", b"a: 1\nb: \xe9").unwrap_err();
    assert!(refusal.to_string().starts_with("in.yml:2: the file is not valid UTF-8"));
}

#[test]
fn bad_input_names_its_line_and_cause() {
    assert!(error("a:\n\tb: 1").starts_with("in.yml:2: invalid YAML: a tab"));
    assert!(error("a: 1\nb: {{ .Values.b }}").contains("Go template syntax"));
    assert!(error("a: &a [*a]").contains("inside its own anchor"));
    assert!(error(&"[".repeat(100_000)).contains("limit of 200 levels"));
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    assert!(
        error(&format!("a0: &a0 x\n{}", (1..10).map(level).collect::<String>())).contains("limit of 1000000 nodes")
    );
    let chain: String = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert!(error(&format!("a0: &a0 x\n{chain}")).contains("limit of 200 levels"));
}

#[test]
fn aliases_are_limited_by_their_text_its_indentation_and_the_copies_for_anchors() {
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(1 << 10));
    assert!(error(&long).contains("limit of 64 MiB"));
    let nested = |open: &str, inner: String| format!("{}{inner}{}", open.repeat(150), "]".repeat(150));
    let lines = format!("a: &a \"{}\"\nb: {}", "x\\n".repeat(5000), nested("[", "*a,".repeat(100)));
    assert!(error(&lines).contains("limit of 64 MiB"));
    assert!(error(&nested("&a [", "x,".repeat(10_000))).contains("limit of 1000000 nodes"));
}

#[test]
fn a_line_is_sought_only_nearby() {
    let line = |offset, reach| super::text::line_around("ab\ncdefg\r\nh", offset, reach);
    assert_eq!([line(1, 3), line(5, 4), line(11, 2)], [Some(0..2), Some(3..8), Some(10..11)]);
    assert_eq!([line(3, 4), line(7, 4)], [None, None]);
}

#[test]
fn a_secret_file_is_never_quoted() {
    let secret = Arc::new(SourceFile::new("db", "password: [hunter2").with_secret(true));
    let shown = read(&secret).unwrap_err().render(false);
    assert!(shown.contains("db:1") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn strings_get_the_least_quoting_that_keeps_them_strings() {
    let cases = [
        ("it's", "it's\n"),
        ("on", "\"on\"\n"),
        ("1:30", "\"1:30\"\n"),
        ("2024-01-01", "\"2024-01-01\"\n"),
        ("a: b", "'a: b'\n"),
        ("😀", "\"\\U0001F600\"\n"),
        ("a\n\n", "|+\n  a\n\n"),
        (" a\nb", "|2-\n   a\n  b\n"),
        ("a \nb", "\"a \\nb\"\n"),
    ];
    for (text, written) in cases {
        assert_eq!(write_documents([&text.into()]), written);
    }
}

#[test]
fn the_indentation_after_a_unicode_line_separator_is_no_part_of_the_text() {
    for text in ["one\u{2028}two", "one\u{2029}two\n  three\u{2028}  four\n", "one \u{2028} two"] {
        let document = Node::from_json(&serde_json::json!({"outer": {"inner": text}}), &Origin::default());
        let written = write_documents([&document.value]);
        assert_eq!(node(&written).value, document.value, "{written}");
    }
}

#[test]
fn floats_are_spelled_as_go_spells_them() {
    let shortest = [100000.0, 1e6, 1e-5, 0.5, 123456789.0].map(|number| format_float(number, None));
    assert_eq!(shortest, ["100000", "1e+06", "1e-05", "0.5", "1.23456789e+08"]);
    assert_eq!(
        [1.0 / 3.0, 1234567.0, 2.0].map(|number| format_float(number, Some(6))),
        ["0.333333", "1.23457e+06", "2"]
    );
    assert_eq!(Json::GO.write(&node("{b: [1.0, 1e21, 1e-7], a: <}")).unwrap(), r#"{"a":"\u003c","b":[1,1e+21,1e-7]}"#);
}

#[test]
fn paths_select_by_key_index_and_field() {
    let root = node("a: {x.y: 1, ports: [{name: web, port: 80}, {name: db, port: 5432}]}");
    let select = |path: &str| format!("{:?}", path.parse::<Path>().unwrap().select(&root));
    assert_eq!(select(r#"a["x.y"]"#), "[1]");
    assert_eq!(select("a.ports[].port"), "[80, 5432]");
    assert_eq!(select("a.ports[1].name"), r#"["db"]"#);
    assert_eq!(select("a.ports[port=80].name"), r#"["web"]"#);
    for bad in ["", "a..b", "a[", "a[x]", "a[0]b", "a."] {
        assert!(bad.parse::<Path>().is_err(), "{bad}");
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || "[-a-c0-9 \n\t:#'\"\\\\.,_éy😀]{0,12}|[ab ]{70,120}".prop_map(Value::from);
    let leaf =
        prop_oneof![Just(Value::Null), any::<bool>().prop_map(Value::from), any::<i64>().prop_map(Value::from), text()];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let node = inner.prop_map(Node::from);
        prop_oneof![
            prop::collection::vec(node.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), node), 0..4).prop_map(|entries| entries.into_iter().collect::<Map>().into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_reads_back(value in any_value()) {
        let mut folding = Writer::folding();
        folding.document(&value);
        for text in [write_documents([&value]), folding.finish(), Json::GO.write(&value).unwrap()] {
            prop_assert_eq!(&node(&text).value, &value, "{}", text);
        }
    }

    #[test]
    fn no_text_panics_the_reader(text in "[-a: \n\\[\\]{}&*!|>'\"#?,é\r\t]{0,40}") {
        if let Err(refusal) = read(&file(&text)) {
            prop_assert!(refusal.render(false).contains("in.yml:"));
        }
    }

    #[test]
    fn any_bytes_survive_as_text(bytes in prop::collection::vec(any::<u8>(), 0..20)) {
        prop_assert_eq!(text::to_bytes(&text::from_bytes(&bytes)).into_owned(), bytes);
    }

    #[test]
    fn a_path_of_any_keys_reads_back(keys in prop::collection::vec("[a.\\[\\]\"=]{0,4}", 1..4)) {
        let path = Path(keys.into_iter().map(Segment::Key).collect());
        prop_assert_eq!(path.to_string().parse::<Path>().unwrap(), path);
    }
}

use serde_json::{Value, json};

use super::Templates;

fn parameters() -> Value {
    json!({"name": "My_App.é", "n": 3, "off": false, "list": ["a", "b", "c"], "map": {"z": "1", "a": "<2>"}})
}

fn run(template: &str, is_strict: bool) -> String {
    let filled = Templates::new(true, is_strict).text(template, &parameters());
    filled.unwrap_or_else(|error| format!("error: {}", error.message()))
}

/// Each expected text is what helm, which has Go's templates and sprig, prints.
const LIKE_GO: &[(&str, &str)] = &[
    ("a {{- .n -}} \n b {{-3}} {{/* c */}}{{- /* d */ -}} e", "a3b -3 e"),
    ("{{ .list }} {{ .map }} {{ `{{x}}` }}", "[a b c] map[a:<2> z:1] {{x}}"),
    ("{{ if .off }}a{{ else if eq .name `x` `My_App.é` }}b{{ else }}c{{ end }}", "b"),
    ("{{ with .map }}{{ .z }}{{ $.n }}{{ end }}{{ with .off }}a{{ else }}{{ .n }}{{ end }}", "133"),
    ("{{ range $k, $v := .map }}{{ $k }}={{ $v }},{{ end }}", "a=<2>,z=1,"),
    ("{{ range $v := .list }}{{ if eq $v `a` }}{{ continue }}{{ end }}{{ . }}{{ break }}{{ end }}", "b"),
    ("{{ $a := 1 }}{{ if true }}{{ $a = 2 }}{{ $a := 3 }}{{ end }}{{ $a }}", "2"),
    ("{{ .none | default `d` | upper }} {{ or .off .n }} {{ and .n .off }} {{ not .list }}", "D 3 false false"),
    ("{{ dig `map` `z` `d` . }} {{ dig `map` `y` `d` . }} {{ (index . `map`).z }} {{ index .list 1 }}", "1 d 1 b"),
    (r#"{{ printf "%s-%02d-%q-%v%%" "a" 7 "b" .off }} {{ print 1 2 "a" 3 }}"#, r#"a-07-"b"-false% 1 2a3"#),
    ("{{ .name | lower | replace `_` `-` | trimPrefix `my` | trunc 4 }} {{ trunc -2 `abc` }}", "-app bc"),
    (
        "{{ .map | toJson }}{{ .map | toYaml | nindent 1 }}",
        "{\"a\":\"\\u003c2\\u003e\",\"z\":\"1\"}\n a: <2>\n z: \"1\"",
    ),
    ("{{ splitList `/` `a/b` | last }} {{ (split `/` `a/b`)._0 }} {{ join `+` (slice .list 1) }}", "b a b+c"),
    ("{{ regexReplaceAll `(a+)b` `aabc` `${1}-` }} {{ ternary 1 2 (hasKey .map `a`) }}", "aa-c 1"),
    ("{{ base `a/b/` }} {{ dir `a/b/c` }} {{ title `ab cd-e` }} {{ add 1 `2` .n }}", "b a/b Ab Cd-E 6"),
];

#[test]
fn templates_give_what_go_gives() {
    for (template, expected) in LIKE_GO {
        assert_eq!(run(template, false), *expected, "{template}");
    }
}

#[test]
fn argo_cds_own_functions_make_names() {
    assert_eq!(run("{{ normalize .name }} {{ slugify 9 `Feat/one__two` }}", false), "my-app feat-one");
}

#[test]
fn a_missing_key_fails_only_if_that_is_asked_for() {
    assert_eq!(run("{{ .none.more }}", false), "<no value>");
    assert_eq!(run("{{ .none | default 1 }}", true), "error: there is no parameter `none`");
    assert_eq!(run("{{ and (hasKey . `none`) .none }}{{ index .map `none` }}", true), "false");
}

#[test]
fn mistakes_and_excesses_are_errors() {
    let deep = format!("{{{{ {}1 }}}}", "(".repeat(10_000));
    let chain = format!("{{{{ if 0 }}}}{}", "{{ else if 0 }}".repeat(10_000));
    for (template, message) in [
        ("{{ now }}", "the template function `now` is not supported"),
        ("{{ lower 1 }}", "the function `lower` cannot take these arguments"),
        ("{{ .a", "a `{{` is not closed"),
        ("{{ if 1 }}", "has no `end`"),
        ("{{ $a }}", "the variable $a is not defined"),
        (&deep, "levels deep"),
        (&chain, "levels deep"),
        ("{{ $a := 1 }}{{ range until 99 }}{{ $a = list $a }}{{ end }}", "levels deep"),
        ("{{ $a := `a` }}{{ range until 99 }}{{ $a = cat $a $a }}{{ end }}", "more than 1 MiB"),
        ("{{ indent 99999999999 `a` }}", "more than 1 MiB"),
        ("{{ $a := indent 999999 `` }}{{ range until 999 }}{{ $b := $a }}{{ end }}", "too much work"),
    ] {
        let found = run(template, false);
        assert!(found.starts_with("error: ") && found.contains(message), "{template:.80}: {found:.80}");
    }
}

#[test]
fn no_mix_of_pieces_panics_and_a_branch_that_is_taken_changes_nothing() {
    let words = ". .name .n .list .map .none $ $a 0 -1 2 9223372036854775807 1.5 `` `é` \"%é%5s\" nil true ( ) | |";
    let names = "and eq lt index dig slice trunc substr indent slugify printf join split replace title dir div mustFirst \
        regexFind until dict merge toYaml fromYaml base len";
    let [words, names] = [words, names].map(|text| text.split(' ').collect::<Vec<_>>());
    let mut random = fastrand::Rng::with_seed(19);
    let mut valid = 0;
    for _ in 0..20_000 {
        let mut action = names[random.usize(..names.len())].to_owned();
        for _ in 0..random.usize(..4) {
            action = format!("{action} {}", words[random.usize(..words.len())]);
        }
        let forms =
            ["é {{ @ }}", "{{- $a := @ -}} {{ $a }}", "{{ range @ }}{{ . }}{{ else }}b{{ end }}", "{{ with @ }}"];
        let template = forms[random.usize(..forms.len())].replace('@', &action);
        let alone = run(&template, false);
        if !alone.starts_with("error: ") {
            valid += 1;
            assert_eq!(run(&format!("{{{{ if .n }}}}{template}{{{{ end }}}}"), false), alone, "{template}");
        }
        run(&template[..template.floor_char_boundary(random.usize(..template.len()))], true);
    }
    assert!(valid > 1000, "{valid}");
}

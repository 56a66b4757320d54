use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::yaml;

fn snip(template: &str, transformer: &str) -> Result<String> {
    let mut document = yaml::read_one(&Arc::new(SourceFile::new("in.yml", template)))?;
    apply(&read(&Arc::new(SourceFile::new("rules.yml", transformer)))?, &mut [&mut document])?;
    Ok(document.to_string().replace('"', ""))
}

#[test]
fn each_kind_of_segment_selects() {
    let template = "{m: {a: 1, b: 2}, l: [{p: 80, tls: true}, {p: 81, i: 'x:1'}], ports: {80: a}}";
    for (rule, result) in [
        ("'m:*': 0", "m:{a:0,b:0}"),
        ("'l:[]:p': 0", "l:[{p:0,tls:true},{p:0,i:x:1}]"),
        ("'l:[1]': 0", "l:[{p:80,tls:true},0]"),
        ("'l:[p=81]:p': 0", "l:[{p:80,tls:true},{p:0,i:x:1}]"),
        ("'l:[tls=true]:p': 0", "l:[{p:0,tls:true},{p:81,i:x:1}]"),
        ("'l:[i=x:1]:p': 0", "l:[{p:80,tls:true},{p:0,i:x:1}]"),
        ("'ports:80': b", "ports:{80:b}"),
        ("m: {c: 3}", "m:{c:3},"),
    ] {
        let output = snip(template, rule).unwrap();
        assert!(output.contains(result), "{rule}: {output}");
    }
}

#[test]
fn plus_appends_to_lists_and_strings_in_written_order() {
    let rules = "'name+': 2\n'list+': b\n'list+': [c, d]\n'list:[]+': '!'\n'new+': [x]";
    assert_eq!(snip("{name: web, list: [a]}", rules).unwrap(), "{name:web2,list:[a!,b!,c!,d!],new:[x]}");
}

#[test]
fn missing_maps_are_made_only_on_the_way_to_a_key() {
    assert_eq!(snip("{a: null}", "'a:b:c': 1\n'x:y:[]:z': 2\n'x:*': 3").unwrap(), "{a:{b:{c:1}}}");
}

#[test]
fn a_bad_index_or_a_type_clash_names_the_selector_and_its_line() {
    for (selector, cause) in [
        ("l:[2]", "there is no item 2 in a list of 1"),
        ("l:[-1]", "`[-1]` is neither an index"),
        ("l:x", "`x` needs a map, found array"),
        ("s:[]", "`[]` needs a list, found string"),
        ("i+", "cannot append integer to integer"),
        ("l[0]", "`l[0]` needs a colon"),
    ] {
        let error = snip("{l: [1], s: text, i: 1}", &format!("s: ok\n'{selector}': 1")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("rules.yml:2: selector `{selector}`: {cause}")), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_key_can_be_escaped(keys in prop::collection::vec("[a:*+=\\[\\]\\\\]{1,5}", 1..4)) {
        let escaped: Vec<String> = keys.iter().map(|key| key.chars().flat_map(|c| ['\\', c]).collect()).collect();
        let selector: Selector = escaped.join(":").parse().unwrap();
        prop_assert!(!selector.appends);
        prop_assert_eq!(selector.segments, keys.into_iter().map(Segment::Key).collect::<Vec<_>>());
    }
}

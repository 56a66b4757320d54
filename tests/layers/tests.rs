//! Shows on small crates that each check can fail, and on what it does not.

use crate::imports::Crate;
use crate::rules::{self, Layers};

fn code(files: &[(&str, &str)]) -> Crate {
    Crate::read(&|wanted| files.iter().find(|(file, _)| *file == wanted).map(|(_, text)| (*text).to_owned()))
}

fn layer_problems(low: &str, layers: Layers) -> Vec<String> {
    let files = [
        ("lib.rs", "mod low; mod high;"),
        ("low.rs", low),
        ("high/mod.rs", "mod inner; pub use inner::Thing as Renamed; pub use inner::*; pub use crate::low::Own;"),
        ("high/inner.rs", "pub struct Thing;"),
    ];
    rules::layers(&code(&files), "", layers)
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for low in [
        "use crate::high::inner::Thing;",
        "use crate::{high::{Renamed as Other}};",
        "use super::high::Thing;",
        "pub use crate::high::Thing;",
        "use crate::high::{self as up}; fn f(_: up::Thing) {}",
        "use crate::high::*; fn f(_: Renamed) {}",
        "fn f() { use crate::high::Thing; }",
        "fn f() -> Vec<crate::high::Thing> { todo!() }",
        "fn f() { vec![Some(crate::high::Thing::new())]; }",
        "#[serde(default = \"crate::high::Thing::new\")] struct S;",
        "mod inline { use super::super::high::Thing; }",
        "#[cfg(not(test))] use crate::high::Thing;",
    ] {
        let problems = layer_problems(low, &[&["low"], &["high"]]);
        let wanted = "src/low.rs uses `Thing` of src/high/inner.rs, but `high` is not below `low`";
        assert!(problems.iter().any(|problem| problem == wanted), "{low}: {problems:?}");
    }
}

#[test]
fn tests_comments_and_other_crates_are_not_imports() {
    for low in [
        "#[cfg(test)] mod tests { use crate::high::Thing; }",
        "#[cfg(test)] mod tests;",
        "#[cfg(test)] use crate::high::Thing;",
        "impl Own { #[cfg(test)] fn f(_: crate::high::Thing) {} }",
        "/// [`crate::high::Thing`]\nfn f() { println!(\"crate::high::Thing\"); }",
        "use other::high::Thing; use regex::regex; fn f(high: Thing) { regex(high) }",
    ] {
        assert_eq!(layer_problems(low, &[&["low"], &["absent"], &["high"]]), [""; 0], "{low}");
    }
}

#[test]
fn a_module_may_not_use_one_beside_it_or_go_through_one_above_it() {
    let beside = layer_problems("", &[&["low", "high"]]);
    assert_eq!(beside, ["src/high/mod.rs uses `Own` of src/low.rs, but `low` is not below `high`"]);
    let through = layer_problems("pub struct Own; fn f(_: crate::high::Own) {}", &[&["low"], &["high"]]);
    assert_eq!(through, ["src/low.rs uses `Own` of src/low.rs, but `high` is not below `low`"]);
}

#[test]
fn a_module_must_be_in_the_table() {
    assert_eq!(layer_problems("", &[&["low"]]), ["`high` in src/ is not in the table of layers"]);
}

/// The folder `top`, with a file and a sub-folder.
fn folder(own: &str, a: &str, x: &str, y: &str) -> Crate {
    code(&[
        ("lib.rs", "mod top;"),
        ("top/mod.rs", &format!("mod a; mod sub; pub use a::A; pub use sub::X; pub struct Top; {own}")),
        ("top/a.rs", &format!("pub struct A; {a}")),
        ("top/sub/mod.rs", "mod x; mod y; pub use x::X; pub use y::Y;"),
        ("top/sub/x.rs", &format!("pub struct X; {x}")),
        ("top/sub/y.rs", &format!("pub struct Y; {y}")),
    ])
}

#[test]
fn a_circle_of_files_is_printed_with_its_imports() {
    let problems = rules::circles(&folder("", "", "use super::Y;", "use crate::top::X;"), "top");
    let wanted = "a circle in src/top/sub: x -> y -> x
    src/top/sub/x.rs uses `Y` of src/top/sub/y.rs
    src/top/sub/y.rs uses `X` of src/top/sub/x.rs";
    assert_eq!(problems, [wanted]);
}

#[test]
fn a_sub_folder_counts_as_a_whole() {
    let problems = rules::circles(&folder("", "use super::X;", "", "use crate::top::A;"), "top");
    assert!(matches!(&problems[..], [only] if only.starts_with("a circle in src/top: a -> sub -> a")), "{problems:?}");
}

#[test]
fn a_re_export_closes_a_circle_only_if_its_file_uses_it() {
    assert_eq!(rules::circles(&folder("fn f(a: u8) { a; }", "use super::Top;", "", ""), "top"), [""; 0]);
    assert_eq!(rules::circles(&folder("fn f(_: A) {}", "use super::Top;", "", ""), "top").len(), 1);
}

#[test]
fn a_function_is_told_from_the_module_of_its_name() {
    let with = |b: &str| {
        let files = [
            ("lib.rs", "mod top;"),
            ("top/mod.rs", "mod a; mod b; mod run; pub use a::run;"),
            ("top/a.rs", "pub fn run(_: super::b::B) {}"),
            ("top/b.rs", b),
            ("top/run.rs", "pub struct Run;"),
        ];
        rules::circles(&code(&files), "top").len()
    };
    assert_eq!(with("use super::run; pub struct B(run::Run);"), 0);
    assert_eq!(with("use super::run; pub struct B; fn f() { run(B) }"), 1);
}

#[test]
fn the_parts_of_a_folder_keep_their_order() {
    let check = |a, x| rules::layers(&folder("fn f(_: X) {}", a, x, ""), "top", &[&["a"], &["sub"]]);
    assert_eq!(check("", "use crate::top::{self, A};"), [""; 0]);
    assert_eq!(check("use super::X;", ""), ["src/top/a.rs uses `X` of src/top/sub/x.rs, but `sub` is not below `a`"]);
    assert_eq!(
        check("use super::Top;", ""),
        ["src/top/a.rs uses `Top` of src/top/mod.rs, but `mod.rs` is not below `a`"]
    );
}

#[test]
fn a_restricted_item_is_named_only_in_its_places() {
    let code = code(&[
        ("lib.rs", "mod keys; mod access; mod accessory;"),
        ("keys/mod.rs", "mod key; pub use key::{Key, Public};"),
        ("keys/key.rs", "pub struct Key; pub struct Public;"),
        ("access.rs", "pub use crate::keys::Key as Pass;"),
        ("accessory.rs", "use crate::keys::Public; fn f() { crate::access::Pass::new(); }"),
    ]);
    assert_eq!(
        rules::restricted(&code, "keys::Key", &["access"]),
        ["src/accessory.rs uses `Key` of src/keys/key.rs, but `keys::Key` may be named only in access"]
    );
    assert_eq!(rules::restricted(&code, "keys::Key", &["access", "accessory.rs"]), [""; 0]);
    assert_eq!(rules::restricted(&code, "keys::key", &["access"]).len(), 2);
}

#[test]
fn a_misspelt_entry_fails() {
    let code = folder("", "", "", "");
    assert_eq!(rules::circles(&code, "to"), ["src/to does not exist"]);
    assert_eq!(rules::layers(&code, "to", &[]), ["src/to does not exist"]);
    for path in ["top::B", "to::A", "top::A::new"] {
        assert_eq!(rules::restricted(&code, path, &[]), [format!("`{path}` names no item and no module")]);
    }
}

//! Parses a crate into its modules: the names that each binds, and the paths that it mentions.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, ItemUse, Meta, UseTree, Visibility};

pub type Path = Vec<String>;
/// Gives the text of a file, by its path below `src/`.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: String,
    pub items: BTreeSet<String>,
    /// What each `use` binds. Those in functions count as the module's.
    pub aliases: BTreeMap<String, Vec<Path>>,
    pub globs: Vec<Path>,
    pub mentions: Vec<(Mention, Path)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mention {
    Use,
    ReExport,
    Inline,
}

/// Every module that `lib.rs` leads to, by its path.
pub fn parse(read: Read) -> BTreeMap<Path, Module> {
    let mut modules = BTreeMap::new();
    let root = read("lib.rs").expect("lib.rs is missing");
    parse_file(read, Vec::new(), "lib.rs", &root, &mut modules);
    modules
}

fn parse_file(read: Read, path: Path, file: &str, text: &str, modules: &mut BTreeMap<Path, Module>) {
    let syntax = syn::parse_file(text).unwrap_or_else(|error| panic!("src/{file}: {error}"));
    parse_items(read, path, file, &syntax.items, modules);
}

fn parse_items(read: Read, path: Path, file: &str, items: &[Item], modules: &mut BTreeMap<Path, Module>) {
    let mut module = Module { file: file.to_owned(), ..Module::default() };
    for item in items {
        let (attributes, name) = outline(item);
        if is_for_tests(attributes) {
            continue;
        }
        if let Item::Mod(child) = item {
            parse_child(read, &path, file, child, modules);
            continue;
        }
        module.items.extend(name.map(ToString::to_string));
        module.visit_item(item);
    }
    modules.insert(path, module);
}

fn parse_child(read: Read, parent: &Path, file: &str, child: &ItemMod, modules: &mut BTreeMap<Path, Module>) {
    let mut path = parent.clone();
    path.push(child.ident.to_string());
    if let Some((_, items)) = &child.content {
        return parse_items(read, path, file, items, modules);
    }
    let stem = path.join("/");
    for own in [format!("{stem}.rs"), format!("{stem}/mod.rs")] {
        if let Some(text) = read(&own) {
            return parse_file(read, path, &own, &text, modules);
        }
    }
    panic!("src/{file} declares `{}`, which has no file", child.ident);
}

/// An item's attributes, and the name that it defines.
fn outline(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test" || condition == "fuzzing" || condition.starts_with("all(test,")
        }
        _ => false,
    })
}

impl Module {
    fn add_use(&mut self, mention: Mention, mut path: Path, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(mention, path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(mention, path.clone(), tree);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                return self.mentions.push((mention, path));
            }
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if let Some(alias) = alias.or(path.last().cloned()) {
            self.aliases.entry(alias).or_default().push(path.clone());
        }
        self.mentions.push((mention, path));
    }

    /// Finds the paths in what is not parsed: the arguments of macros and attributes.
    fn add_tokens(&mut self, tokens: TokenStream, is_attribute: bool) {
        let mut path = Path::new();
        let mut colons = 0;
        for token in tokens {
            match &token {
                TokenTree::Punct(mark)
                    if mark.as_char() == ':' && (colons == 1 || mark.spacing() == Spacing::Joint) =>
                {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(_) if colons == 2 => {}
                _ => self.add_inline(std::mem::take(&mut path)),
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream(), is_attribute),
                // As in `#[serde(with = "crate::a::b")]`.
                TokenTree::Literal(text) if is_attribute && text.to_string().contains("::") => {
                    self.add_inline(text.to_string().trim_matches('"').split("::").map(str::to_owned).collect());
                }
                _ => {}
            }
        }
        self.add_inline(path);
    }

    fn add_inline(&mut self, path: Path) {
        if !path.is_empty() {
            self.mentions.push((Mention::Inline, path));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let mention = if matches!(item.vis, Visibility::Inherited) { Mention::Use } else { Mention::ReExport };
        self.add_use(mention, Path::new(), &item.tree);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_for_tests(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_inline(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone(), false);
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_tokens(list.tokens.clone(), true);
    }

    /// `pub(in crate::a)` uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

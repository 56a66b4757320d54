//! Follows each path that a module mentions to the file that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::modules::{self, Mention, Module, Path, Read};

pub struct Crate {
    modules: BTreeMap<Path, Module>,
    pub imports: BTreeSet<Import>,
}

/// Files are given by their path below `src/`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: String,
    pub to: String,
    pub target: Target,
    /// The file of the module that the item was asked from. It differs from `to` if that only re-exports it.
    pub through: String,
    pub is_re_export: bool,
}

/// A module, or an item in it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub module: Path,
    pub item: Option<String>,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.target.item.as_ref().or(self.target.module.last()).map_or("crate", String::as_str);
        write!(f, "src/{} uses `{name}` of src/{}", self.from, self.to)
    }
}

/// Which is meant where a module and a function have one name.
#[derive(Clone, Copy, PartialEq)]
enum Prefer {
    Module,
    Item,
}

/// The names that are being looked up, each with its module. Globs and `use a::a` can lead back to one.
type Trail = Vec<(Path, String)>;

impl Crate {
    pub fn read(read: Read) -> Self {
        let mut this = Self { modules: modules::parse(read), imports: BTreeSet::new() };
        let mut imports = BTreeSet::new();
        for (scope, module) in &this.modules {
            imports.extend(module.mentions.iter().filter_map(|(mention, path)| this.import(scope, *mention, path)));
        }
        this.imports = imports;
        this
    }

    pub fn files(&self) -> BTreeSet<&str> {
        self.modules.values().map(|module| module.file.as_str()).collect()
    }

    /// The files that name another crate.
    pub fn users_of(&self, other: &str) -> BTreeSet<&str> {
        let names_it = |module: &&Module| module.mentions.iter().any(|(_, path)| path.len() > 1 && path[0] == other);
        self.modules.values().filter(names_it).map(|module| module.file.as_str()).collect()
    }

    /// The module or the item that a path from the crate's root names, if there is one.
    pub fn find(&self, path: &str) -> Option<Target> {
        let path: Path = path.split("::").map(str::to_owned).collect();
        let (name, parent) = path.split_last()?;
        let parent = match parent {
            [] => Path::new(),
            _ => self.resolve(&[], parent, Prefer::Module, &mut Trail::new()).filter(|it| it.item.is_none())?.module,
        };
        self.look_up(&parent, name, Prefer::Item, &mut Trail::new())
    }

    fn import(&self, scope: &[String], mention: Mention, path: &[String]) -> Option<Import> {
        let prefer = if mention == Mention::Inline { Prefer::Item } else { Prefer::Module };
        let target = self.resolve(scope, path, prefer, &mut Trail::new())?;
        // A module is never a whole expression or type, so this is a variable of the same name.
        if mention == Mention::Inline && target.item.is_none() {
            return None;
        }
        let from = self.modules[scope].file.clone();
        let to = self.modules[&target.module].file.clone();
        let holder = self.resolve(scope, &path[..path.len() - 1], Prefer::Module, &mut Trail::new());
        let through = holder.map_or_else(|| to.clone(), |holder| self.modules[&holder.module].file.clone());
        let is_own = from == to && from == through;
        (!is_own).then_some(Import { from, to, target, through, is_re_export: mention == Mention::ReExport })
    }

    /// `None` for what is not this crate's: another crate's item, a variable or a type parameter.
    fn resolve(&self, scope: &[String], path: &[String], prefer: Prefer, trail: &mut Trail) -> Option<Target> {
        let mut module = scope.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => _ = module.pop()?,
                _ => {
                    let prefer = if index + 1 == path.len() { prefer } else { Prefer::Module };
                    match self.look_up(&module, name, prefer, trail) {
                        Some(Target { module: inner, item: None }) => module = inner,
                        Some(item) => return Some(item),
                        None if index == 0 || self.modules[&module].aliases.contains_key(name) => return None,
                        // A macro defines it.
                        None => return Some(Target { module, item: Some(name.clone()) }),
                    }
                }
            }
        }
        (!path.is_empty()).then_some(Target { module, item: None })
    }

    fn look_up(&self, scope: &[String], name: &str, prefer: Prefer, trail: &mut Trail) -> Option<Target> {
        let child = [scope, &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target { module: child, item: None });
        let step = (scope.to_vec(), name.to_owned());
        if (child.is_some() && prefer == Prefer::Module) || trail.contains(&step) {
            return child;
        }
        if self.modules[scope].items.contains(name) {
            return Some(Target { module: scope.to_vec(), item: Some(name.to_owned()) });
        }
        trail.push(step);
        let imported = self.look_up_imported(scope, name, prefer, trail);
        trail.pop();
        imported.or(child)
    }

    fn look_up_imported(&self, scope: &[String], name: &str, prefer: Prefer, trail: &mut Trail) -> Option<Target> {
        let module = &self.modules[scope];
        if let Some(paths) = module.aliases.get(name) {
            return paths.iter().find_map(|path| self.resolve(scope, path, prefer, trail));
        }
        module.globs.iter().find_map(|glob| {
            let source = self.resolve(scope, glob, Prefer::Module, trail).filter(|source| source.item.is_none())?;
            self.look_up(&source.module, name, prefer, trail)
        })
    }
}

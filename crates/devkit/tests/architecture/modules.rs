//! Reads a crate's sources, and finds what each of its modules refers to.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use syn::{
    Attribute, ExprMethodCall, ExprUnsafe, ItemMod, ItemUse, Meta, UseTree,
    visit::{self, Visit},
};
use walkdir::WalkDir;

/// The names that lead to a module or an item, such as `["backend", "driver"]`.
pub(crate) type ModulePath = Vec<String>;

/// The code of a crate, without its tests.
pub(crate) struct Crate {
    pub(crate) modules: BTreeMap<ModulePath, Module>,
}

/// What one source file refers to. Paths are as they are written.
#[derive(Default)]
pub(crate) struct Module {
    /// The paths in its `use` items.
    imports: Vec<ModulePath>,
    /// Every other path, and the name of every method that it calls.
    references: Vec<ModulePath>,
    /// The child modules that it declares for tests only.
    test_modules: Vec<String>,
    pub(crate) has_unsafe: bool,
}

impl Crate {
    /// Reads the library in `dir`, or the program if there is no library.
    pub(crate) fn read(dir: &Utf8Path) -> Self {
        let source_dir = dir.join("src");
        let has_library = source_dir.join("lib.rs").exists();
        let mut files = Vec::new();
        for entry in WalkDir::new(&source_dir) {
            let entry = entry.unwrap();
            let path = Utf8Path::from_path(entry.path()).unwrap().strip_prefix(&source_dir).unwrap();
            let is_separate_program = path.starts_with("bin") || has_library && path == "main.rs";
            if path.extension() == Some("rs") && !is_separate_program {
                files.push((path.to_string(), fs_err::read_to_string(entry.path()).unwrap()));
            }
        }
        Self::parse(files.iter().map(|(path, text)| (path.as_str(), text.as_str())))
    }

    /// Each file is given by its path from `src`, and its text.
    pub(crate) fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut modules = BTreeMap::new();
        for (path, text) in files {
            let mut module_path: ModulePath =
                path.trim_end_matches(".rs").split(['/', '\\']).map(str::to_owned).collect();
            module_path.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(text).unwrap());
            modules.insert(module_path, module);
        }

        let mut test_modules = Vec::new();
        for (path, module) in &modules {
            test_modules
                .extend(module.test_modules.iter().map(|name| [path, std::slice::from_ref(name)].concat()));
        }
        modules.retain(|path, _| !test_modules.iter().any(|tests| path.starts_with(tests)));
        Self { modules }
    }

    /// For each module, the siblings that it or its children import from. A parent and its child are not siblings.
    pub(crate) fn sibling_imports(&self) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
        let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
        for (user, module) in &self.modules {
            // A lone name is a local variable, or something that is already among the imports.
            let references = module.references.iter().filter(|path| path.len() > 1);
            for path in module.imports.iter().chain(references) {
                let Some(owner) = self.defining_module(user, path) else { continue };
                let shared = user.iter().zip(&owner).take_while(|(a, b)| a == b).count();
                if shared < user.len() && shared < owner.len() {
                    graph.entry(user[..=shared].to_vec()).or_default().insert(owner[..=shared].to_vec());
                }
            }
        }
        graph
    }

    /// The names of some modules, each of which imports the next. The last is the first again.
    pub(crate) fn find_circle(&self) -> Option<Vec<String>> {
        let graph = self.sibling_imports();
        let mut finished = BTreeSet::new();
        graph.keys().find_map(|start| search(&graph, start, &mut Vec::new(), &mut finished))
    }

    /// The module that defines what `path` names in `user`, or `None` if that is outside this crate.
    fn defining_module(&self, user: &[String], path: &[String]) -> Option<ModulePath> {
        let mut current = user.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&current, std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => current.clear(),
                "self" => {}
                "super" => drop(current.pop()),
                _ if self.modules.contains_key(&child) => current = child,
                _ if index == 0 => return None,
                _ => {
                    // The item may only be imported into this module, and defined in another.
                    let import =
                        self.modules[&current].imports.iter().find(|import| import.last() == Some(name));
                    return import
                        .map_or(Some(current.clone()), |import| self.defining_module(&current, import));
                }
            }
        }
        Some(current)
    }
}

/// A depth-first search from `module`. `path` holds the modules that led to it.
fn search<'a>(
    graph: &'a BTreeMap<ModulePath, BTreeSet<ModulePath>>,
    module: &'a ModulePath,
    path: &mut Vec<&'a ModulePath>,
    finished: &mut BTreeSet<&'a ModulePath>,
) -> Option<Vec<String>> {
    if let Some(start) = path.iter().position(|earlier| *earlier == module) {
        return Some(path[start..].iter().chain([&module]).map(|module| module.join("::")).collect());
    }
    if finished.contains(module) {
        return None;
    }
    path.push(module);
    let circle = graph.get(module).into_iter().flatten().find_map(|next| search(graph, next, path, finished));
    path.pop();
    finished.insert(module);
    circle
}

impl Module {
    /// Whether it names a function, method or macro whose path ends with `name`, such as `process::exit`.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        let ending: ModulePath = name.split("::").map(str::to_owned).collect();
        self.imports.iter().chain(&self.references).any(|path| path.ends_with(&ending))
    }

    fn add_imports(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_imports(&extended(&path.ident), &path.tree),
            UseTree::Name(name) => self.imports.push(extended(&name.ident)),
            UseTree::Rename(rename) => self.imports.push(extended(&rename.ident)),
            UseTree::Glob(_) => self.imports.push(prefix.to_vec()),
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_imports(prefix, item);
                }
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.attrs.iter().any(is_for_tests_only) {
            self.test_modules.push(item.ident.to_string());
        } else {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_imports(&[], &item.tree);
    }

    /// The path in `pub(in crate::launcher)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.references.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        self.references.push(vec![call.method.to_string()]);
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_unsafe(&mut self, block: &ExprUnsafe) {
        self.has_unsafe = true;
        visit::visit_expr_unsafe(self, block);
    }
}

/// Accepts `#[cfg(test)]` and `#[cfg(all(test, ...))]`.
fn is_for_tests_only(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
}

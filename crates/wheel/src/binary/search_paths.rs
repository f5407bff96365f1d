//! Works out where a binary is installed, and which folders its search paths lead to from there.
//!
//! All folders here are relative to `site-packages`.

use gpuwheel_model::Os;

use super::Binary;

/// The placeholders with which a search path can start from the binary's own location.
const ORIGIN_PLACEHOLDERS: [&str; 4] = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"];

impl Binary {
    /// The path components of the folder that it is installed in.
    ///
    /// Returns `None` for a wheel's scripts and data, which are installed outside `site-packages`.
    pub(crate) fn installed_dir_components(&self) -> Option<Vec<&str>> {
        let mut components: Vec<&str> = self.path.split('/').collect();
        components.pop();
        match components[..] {
            [top_dir, "platlib" | "purelib", ..] if top_dir.ends_with(".data") => {
                Some(components.split_off(2))
            }
            [top_dir, ..] if top_dir.ends_with(".data") => None,
            _ => Some(components),
        }
    }

    /// The folder that it is installed in, or `None` if that is outside `site-packages`.
    pub(crate) fn installed_dir(&self) -> Option<String> {
        Some(self.installed_dir_components()?.join("/"))
    }

    /// Its path relative to `site-packages`, or `None` if it is installed elsewhere.
    pub fn installed_path(&self) -> Option<String> {
        let mut components = self.installed_dir_components()?;
        components.push(self.file_name());
        Some(components.join("/"))
    }

    /// The folders that its relative search paths lead to.
    pub(crate) fn searched_dirs(&self) -> impl Iterator<Item = String> {
        self.linking.search_paths.iter().filter_map(|search_path| self.resolve_search_path(search_path))
    }

    fn resolve_search_path(&self, search_path: &str) -> Option<String> {
        let mut components = self.installed_dir_components()?;
        for component in strip_origin(search_path)?.split('/') {
            match component {
                "" | "." => {}
                ".." if components.last().is_some_and(|last| *last != "..") => {
                    components.pop();
                }
                // This includes a `..` that leads out of `site-packages`.
                _ => components.push(component),
            }
        }
        Some(components.join("/"))
    }

    /// The search paths that lead outside the installation, being absolute or relative to the working folder.
    pub(crate) fn external_search_paths(&self) -> impl Iterator<Item = &String> {
        self.linking.search_paths.iter().filter(|search_path| {
            // Apple's own libraries for Swift are found through such a path, on every Mac.
            let is_system_dir = self.os() == Some(Os::Macos) && search_path.starts_with("/usr/lib");
            strip_origin(search_path).is_none() && !is_system_dir
        })
    }

    /// The ELF search path that leads from this binary to `dir`, such as `$ORIGIN/../torch/lib`.
    pub(crate) fn search_path_to(&self, dir: &str) -> Option<String> {
        let from = self.installed_dir_components()?;
        let to: Vec<&str> = dir.split_terminator('/').collect();
        let common_length = from.iter().zip(&to).take_while(|(left, right)| left == right).count();

        let mut components = vec!["$ORIGIN"];
        components.extend(vec![".."; from.len() - common_length]);
        components.extend(&to[common_length..]);
        Some(components.join("/"))
    }
}

/// The rest of `search_path` after `$ORIGIN` or a similar placeholder, or `None` if it starts with none.
pub(crate) fn strip_origin(search_path: &str) -> Option<&str> {
    ORIGIN_PLACEHOLDERS.iter().find_map(|placeholder| search_path.strip_prefix(placeholder))
}

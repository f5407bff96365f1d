//! Where a binary lands once installed, and where its search paths lead from there.

use gpuwheel_model::Os;

use crate::Binary;

impl Binary {
    /// The parts of its folder's path below `site-packages`. Scripts and data go elsewhere.
    pub(crate) fn installed_dir(&self) -> Option<Vec<&str>> {
        let mut parts: Vec<_> = self.path.split('/').collect();
        parts.pop();
        match parts[..] {
            [top, "platlib" | "purelib", ..] if top.ends_with(".data") => Some(parts.split_off(2)),
            [top, ..] if top.ends_with(".data") => None,
            _ => Some(parts),
        }
    }

    /// Its path below `site-packages`.
    pub fn installed_path(&self) -> Option<String> {
        Some([self.installed_dir()?, vec![self.file_name()]].concat().join("/"))
    }

    /// The folders that its search paths lead to, from `site-packages`.
    pub(crate) fn searched_dirs(&self) -> impl Iterator<Item = String> {
        self.linking.search_paths.iter().filter_map(|path| {
            let mut parts = self.installed_dir()?;
            for part in relative_part(path)?.split('/').filter(|part| !matches!(*part, "" | ".")) {
                let has_gone_up = part == ".." && parts.pop_if(|last| *last != "..").is_some();
                parts.extend((!has_gone_up).then_some(part));
            }
            Some(parts.join("/"))
        })
    }

    /// The search paths that are absolute, or start from the working folder.
    pub(crate) fn outside_search_paths(&self) -> impl Iterator<Item = &String> {
        // Apple's own libraries for Swift are found this way.
        let is_systems = |path: &str| self.os() == Some(Os::Macos) && path.starts_with("/usr/lib");
        self.linking
            .search_paths
            .iter()
            .filter(move |path| relative_part(path).is_none() && !is_systems(path))
    }

    /// The ELF search path that leads from it to `dir`, which starts from `site-packages`.
    pub(crate) fn search_path_to(&self, dir: &str) -> Option<String> {
        let (own, wanted) = (self.installed_dir()?, Vec::from_iter(dir.split_terminator('/')));
        let shared = own.iter().zip(&wanted).take_while(|(a, b)| a == b).count();
        Some([&["$ORIGIN"], &vec![".."; own.len() - shared][..], &wanted[shared..]].concat().join("/"))
    }
}

/// What follows a search path's start, if that is the binary's own place.
pub(crate) fn relative_part(search_path: &str) -> Option<&str> {
    let starts = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"];
    starts.iter().find_map(|start| search_path.strip_prefix(start))
}

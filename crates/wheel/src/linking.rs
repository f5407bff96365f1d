//! What a binary asks of the dynamic loader.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use serde::Serialize;

/// How the names of torch's symbols begin, once [`is_torchs`] has taken off what C++ puts in front.
const TORCH_NAMES: [&str; 9] =
    ["c10", "at", "torch", "caffe2", "c10d", "pybind11", "aoti_torch_*", "torch_*", "THP*"];

#[derive(Debug, Default, Serialize)]
pub struct Linking {
    /// The shared libraries it needs, as it names them.
    pub needs: Vec<String>,
    /// Where it tells the loader to look for them.
    pub search_paths: Vec<String>,
    /// The needs without which it still loads: delay-loaded DLLs and weak dylibs.
    #[serde(skip)]
    pub(crate) optional: BTreeSet<String>,
    /// The name that others need it by, if it states one.
    #[serde(skip)]
    pub(crate) own_name: Option<String>,
    /// Each need with a version of symbols that it must have, as in `GLIBC_2.34`.
    #[serde(skip)]
    pub(crate) versions: BTreeSet<(String, String)>,
    /// False for object files, debug information and device code, which no loader opens.
    #[serde(skip)]
    pub(crate) is_loadable: bool,
    #[serde(skip)]
    pub(crate) torch_imports: BTreeSet<String>,
    /// An ELF file's imports that carry no version. The linker found the others in a library.
    #[serde(skip)]
    pub(crate) unversioned_imports: BTreeSet<String>,
    /// As [`symbol_hash`]es, since torch has a hundred thousand. Only ELF files have more than torch's here.
    #[serde(skip)]
    pub(crate) exports: Vec<u64>,
    /// The names of the Python modules that an ELF file can initialise.
    #[serde(skip)]
    pub(crate) module_inits: BTreeSet<String>,
}

impl Linking {
    pub(crate) fn add_need(&mut self, need: String, is_optional: bool) {
        if !self.needs.iter().any(|known| known.eq_ignore_ascii_case(&need)) {
            self.optional.extend(is_optional.then(|| need.clone()));
            self.needs.push(need);
        }
    }

    pub(crate) fn add_if_torchs(&mut self, symbol: &[u8], is_import: bool) {
        match is_torchs(symbol) {
            true if is_import => self.add_import(symbol),
            true => self.add_export(symbol),
            false => {}
        }
    }

    pub(crate) fn add_import(&mut self, symbol: &[u8]) {
        self.torch_imports.insert(String::from_utf8_lossy(symbol).into_owned());
    }

    pub(crate) fn add_export(&mut self, symbol: &[u8]) {
        self.exports.push(symbol_hash(symbol));
        if let Some(module) = symbol.strip_prefix(b"PyInit_").or(symbol.strip_prefix(b"PyModExport_")) {
            self.module_inits.insert(String::from_utf8_lossy(module).into_owned());
        }
    }
}

pub(crate) fn symbol_hash(symbol: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(symbol)
}

/// ELF does not say which library a symbol comes from, so its outermost name has to.
fn is_torchs(symbol: &[u8]) -> bool {
    let outermost = match symbol.strip_prefix(b"_Z") {
        Some(mangled) => {
            let rest = &mangled[mangled.iter().take_while(|byte| byte.is_ascii_uppercase()).count()..];
            let (digits, rest) =
                rest.split_at(rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count());
            let length = digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'));
            rest.get(..length).unwrap_or_default()
        }
        None => symbol,
    };
    TORCH_NAMES.iter().any(|name| match name.strip_suffix('*') {
        Some(start) => outermost.starts_with(start.as_bytes()),
        None => outermost == name.as_bytes(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_torchs_by_its_outermost_name() {
        for (symbol, expected) in [
            ("_ZN3c105ErrorC2ENS_14SourceLocationESs", true),
            ("_ZNKR2at10TensorBase4nameEv", true),
            ("_ZTIN5torch8autograd4NodeE", true),
            ("_Z16THPVariable_WrapRKN2at10TensorBaseE", true),
            ("aoti_torch_get_dim", true),
            ("_ZN4demo3runERKN2at6TensorE", false),
            ("_ZN5atlas4gemmEv", false),
            ("_ZNSt6vectorIN3c106IValueEED1Ev", false),
            ("atexit", false),
            ("_Z999", false),
        ] {
            assert_eq!(is_torchs(symbol.as_bytes()), expected, "{symbol}");
        }
    }
}

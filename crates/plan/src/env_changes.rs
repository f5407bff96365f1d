//! Changes to a build's environment variables, as data that a vendor's module can return.

use camino::Utf8PathBuf;

/// A list of changes. They are applied in order, so a later value replaces an earlier one.
#[derive(Default)]
pub(crate) struct EnvChanges {
    pub(crate) in_order: Vec<EnvChange>,
}

/// One change to one variable.
pub(crate) enum EnvChange {
    /// Gives the variable this value.
    Set { name: String, value: String },
    /// Sets a search path to `dirs` followed by the user's entries.
    Prepend { name: String, dirs: Vec<Utf8PathBuf> },
    /// Adds `dirs` to a search path, after the entries that the plan has added and before the user's.
    InsertBeforeUserEntries { name: String, dirs: Vec<Utf8PathBuf> },
}

impl EnvChanges {
    /// Appends an [`EnvChange::Set`].
    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.in_order.push(EnvChange::Set { name: name.to_owned(), value: value.to_string() });
    }

    /// Appends an [`EnvChange::Prepend`].
    pub(crate) fn prepend(&mut self, name: &str, dirs: Vec<Utf8PathBuf>) {
        self.in_order.push(EnvChange::Prepend { name: name.to_owned(), dirs });
    }

    /// Appends an [`EnvChange::InsertBeforeUserEntries`].
    pub(crate) fn insert_before_user_entries(&mut self, name: &str, dirs: Vec<Utf8PathBuf>) {
        self.in_order.push(EnvChange::InsertBeforeUserEntries { name: name.to_owned(), dirs });
    }
}

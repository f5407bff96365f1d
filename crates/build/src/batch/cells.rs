//! Finds the matrix that a request refers to, and the cells that it asks for.

use camino::Utf8PathBuf;
use gpuwheel_config::{
    Settings,
    matrix::{self, Cell, Selection},
};
use gpuwheel_model::Result;

use crate::{context::Context, folders::current_dir, request::BuildRequest, settings};

pub(super) struct NamedCell {
    /// Its build name, as the user typed it or as the matrix's naming gives it.
    pub(super) name: String,
    pub(super) cell: Cell,
}

/// The cells that the request asks for, including those for other systems.
pub(super) fn select(context: &Context, request: &BuildRequest) -> Result<Vec<NamedCell>> {
    match &request.cells {
        Selection::NoMatrix => Ok(Vec::new()),
        Selection::Only(name) => {
            let (_, settings) = find_matrix(context, request)?;
            Ok(vec![NamedCell { name: name.clone(), cell: matrix::cell_named(&settings, name)? }])
        }
        Selection::All => {
            let (dir, settings) = find_matrix(context, request)?;
            let cells = matrix::configured_cells(&settings, &dir)?;
            let naming = matrix::configured_naming(&settings)?;
            Ok(cells.into_iter().map(|cell| NamedCell { name: cell.build_name(naming), cell }).collect())
        }
    }
}

/// The first of the projects' folders and the current folder that has a matrix, or else the first of them all.
fn find_matrix(context: &Context, request: &BuildRequest) -> Result<(Utf8PathBuf, Settings)> {
    let project_dirs = request.projects.iter().map(Utf8PathBuf::from).filter(|path| path.is_dir());
    let mut candidates = Vec::new();
    for dir in project_dirs.chain([current_dir()?]) {
        let settings = settings::in_dir(context, &request.layers, &camino::absolute_utf8(&dir)?)?;
        candidates.push((dir, settings));
    }
    let index = candidates.iter().position(|(_, settings)| settings.matrix.is_some()).unwrap_or(0);
    Ok(candidates.swap_remove(index))
}

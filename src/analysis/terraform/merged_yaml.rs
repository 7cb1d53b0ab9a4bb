//! Adds as inputs the YAML files that a config-merger data source, or a call of `terrace config external`, merges.

use super::input_search::InputSearch;
use super::reads::FileRead;
use super::{InputKind, InputPath, PathForm};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::config_merge::Selection;

impl InputSearch<'_> {
    /// Adds the files that `read` may merge. `input` is one of the values of its `config_path`.
    pub(super) fn add_config(&mut self, input: &InputPath, read: &FileRead) {
        let globs: Option<Vec<_>> =
            read.patterns.iter().map(|text| text.known().map(str::to_owned)).collect();
        let globs = globs.unwrap_or_else(|| vec!["*".to_owned()]);
        let files = self.reader.files;
        let yaml = &self.reader.yaml;
        let dir = input.path.to_host(files.root());
        let layouts = read.layouts.iter().filter_map(|layout| layout.known());
        if input.form == PathForm::Prefix {
            self.add_any_layout(input, &globs);
            for includers in layouts.map(|layout| yaml.includers_below(&dir, layout, &globs, files)) {
                for selection in includers.iter() {
                    self.add_included(input, selection);
                }
            }
            return;
        }
        let selections: Vec<_> = layouts.map(|layout| Selection::new(layout, &dir, &globs)).collect();
        for selection in selections.iter().flatten() {
            self.add_selection(input, selection);
        }
        if selections.iter().all(Result::is_err) {
            self.add_any_layout(input, &globs);
        }
        // A path that does not match the layout is a mistake only if neither has another possible value.
        if let [Err(mismatch)] = &selections[..]
            && read.layouts.len() == 1
            && read.paths.len() == 1
        {
            self.inputs.warnings.push(mismatch.clone().into_warning().at(&read.span));
        }
    }

    /// Adds the files of each level of `selection`, and those that they include.
    fn add_selection(&mut self, input: &InputPath, selection: &Selection) {
        let files = self.reader.files;
        for path in selection.directories().iter().filter_map(|dir| files.inside(dir)) {
            self.add_names(&InputPath { path, ..input.clone() }, selection.globs());
        }
        self.add_included(input, selection);
    }

    /// Adds the files that the YAML of `selection` names, as with `(( file ))`.
    fn add_included(&mut self, input: &InputPath, selection: &Selection) {
        let files = self.reader.files;
        let included = self.reader.yaml.included_files(selection, &self.root.to_host(files.root()), files);
        for path in included.iter().filter_map(|file| files.inside(file)) {
            self.add(InputPath { kind: InputKind::File, path, form: PathForm::Computed, ..input.clone() });
        }
    }

    /// Adds the matching files of each directory from `input` up to the project's root, for a layout whose own root is
    /// not known.
    fn add_any_layout(&mut self, input: &InputPath, globs: &[String]) {
        let usual = ["*.yaml".to_owned()];
        let globs = &if globs.is_empty() { usual.into() } else { Selection::file_names(globs) };
        for path in std::iter::successors(Some(input.path.clone()), ProjectPath::parent) {
            self.add_names(&InputPath { path, ..input.clone() }, globs);
        }
        if input.form == PathForm::Prefix {
            self.add_names(input, &globs.iter().map(|name| format!("**/{name}")).collect::<Vec<_>>());
        }
    }

    /// Adds one input in `dir` for each of `globs`.
    fn add_names(&mut self, dir: &InputPath, globs: &[String]) {
        for name in globs {
            self.add(InputPath { pattern: Glob::new(name).ok(), ..dir.clone() });
        }
    }
}

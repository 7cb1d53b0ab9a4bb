//! The YAML files that a config-merger data source, or a call of `terrace config external`, merges.

use super::inputs::Search;
use super::reads::Read;
use super::{Form, Input, InputKind};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::config_merge::Selection;

impl Search<'_> {
    /// `input` is the call's `config_path`.
    pub(super) fn add_config(&mut self, input: &Input, read: &Read) {
        let globs: Option<Vec<_>> =
            read.patterns.iter().map(|text| text.known().map(str::to_owned)).collect();
        let globs = globs.unwrap_or_else(|| vec!["*".to_owned()]);
        let (files, yaml) = (self.reader.files, &self.reader.yaml);
        let dir = input.path.to_host(files.root());
        let layouts = read.layouts.iter().filter_map(|layout| layout.known());
        if input.form == Form::Prefix {
            self.add_any_layout(input, &globs);
            for includers in layouts.map(|layout| yaml.includers_below(&dir, layout, &globs, files)) {
                includers.iter().for_each(|selection| self.add_included(input, selection));
            }
            return;
        }
        let selections: Vec<_> = layouts.map(|layout| Selection::new(layout, &dir, &globs)).collect();
        selections.iter().flatten().for_each(|selection| self.add_selection(input, selection));
        if selections.iter().all(Result::is_err) {
            self.add_any_layout(input, &globs);
        }
        if let ([Err(misfit)], [_], [_]) = (&selections[..], &read.layouts[..], &read.paths[..]) {
            self.inputs.warnings.push(misfit.clone().into_warning().at(&read.span));
        }
    }

    fn add_selection(&mut self, input: &Input, selection: &Selection) {
        let files = self.reader.files;
        for path in selection.directories().iter().filter_map(|dir| files.inside(dir)) {
            self.add_names(&Input { path, ..input.clone() }, selection.globs());
        }
        self.add_included(input, selection);
    }

    fn add_included(&mut self, input: &Input, selection: &Selection) {
        let files = self.reader.files;
        let included = self.reader.yaml.included_files(selection, &self.root.to_host(files.root()), files);
        for path in included.iter().filter_map(|file| files.inside(file)) {
            self.add(Input { kind: InputKind::File, path, form: Form::Computed, ..input.clone() });
        }
    }

    /// The layout's root is not known, so each directory up to the project's may take part.
    fn add_any_layout(&mut self, input: &Input, globs: &[String]) {
        let usual = ["*.yaml".to_owned()];
        let globs = &if globs.is_empty() { usual.into() } else { Selection::file_names(globs) };
        for path in std::iter::successors(Some(input.path.clone()), ProjectPath::parent) {
            self.add_names(&Input { path, ..input.clone() }, globs);
        }
        if input.form == Form::Prefix {
            self.add_names(input, &globs.iter().map(|name| format!("**/{name}")).collect::<Vec<_>>());
        }
    }

    fn add_names(&mut self, dir: &Input, globs: &[String]) {
        for name in globs {
            self.add(Input { pattern: Glob::new(name).ok(), ..dir.clone() });
        }
    }
}

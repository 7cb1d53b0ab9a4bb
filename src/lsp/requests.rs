//! Sends each request to the module that answers it.

use gen_lsp_types as lsp;
use lsp_server::ErrorCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::cursor::Cursor;
use super::diagnose::describe;
use super::position::Encoding;
use super::server::{ClientInfo, Phase, Server, folders};
use super::workspace::{Document, ProjectLocation, View};
use super::{completion, create, hover, navigate, outline, rename};
use crate::base::diagnostic::{Diagnostic, Diagnostics, listing};

/// The error in the response to a request that has failed.
pub(super) struct RequestError {
    pub code: ErrorCode,
    pub message: String,
}

impl RequestError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<Diagnostics> for RequestError {
    fn from(errors: Diagnostics) -> Self {
        let place =
            |error: &Diagnostic| error.span.as_ref().map(|span| format!("{span}: ")).unwrap_or_default();
        let texts: Vec<_> = errors.iter().map(|error| place(error) + &describe(error)).collect();
        Self::new(ErrorCode::RequestFailed, listing(&texts))
    }
}

impl From<Diagnostic> for RequestError {
    fn from(error: Diagnostic) -> Self {
        Diagnostics::from(error).into()
    }
}

/// Reads the parameters of a message as the type that its method calls for.
pub(super) fn parameters<T: DeserializeOwned>(params: Value) -> Result<T, RequestError> {
    serde_json::from_value(params)
        .map_err(|cause| RequestError::new(ErrorCode::InvalidParams, cause.to_string()))
}

impl Server {
    /// The result of one request.
    pub(super) fn answer(&mut self, method: &str, params: Value) -> Result<Value, RequestError> {
        let out_of_turn = |code, why: &str| Err(RequestError::new(code, why));
        match (self.phase, method) {
            (Phase::Starting, "initialize") => Ok(self.initialize(&params)),
            (Phase::Starting, _) => {
                out_of_turn(ErrorCode::ServerNotInitialized, "`initialize` must come first")
            }
            (Phase::ShutDown, _) => out_of_turn(ErrorCode::InvalidRequest, "the server has been shut down"),
            (_, "initialize") => out_of_turn(ErrorCode::InvalidRequest, "the server is initialised already"),
            (_, "shutdown") => {
                self.phase = Phase::ShutDown;
                Ok(Value::Null)
            }
            (_, "textDocument/hover") => self.at_cursor(params, hover::hover),
            (_, "textDocument/completion") => {
                let has_snippets = self.client.has_snippets;
                self.at_cursor(params, |cursor| completion::complete(cursor, has_snippets))
            }
            (_, "textDocument/definition") => self.at_cursor(params, navigate::definition),
            (_, "textDocument/references") => {
                let with_definitions = params["context"]["includeDeclaration"] != false;
                self.at_cursor(params, |cursor| navigate::references(cursor, with_definitions))
            }
            (_, "textDocument/prepareRename") => self.at_cursor(params, rename::prepare),
            (_, "textDocument/rename") => self.rename(parameters(params)?),
            (_, "textDocument/formatting") => self.in_document(params, outline::formatted),
            (_, "textDocument/documentSymbol") => self.in_document(params, outline::document_symbols),
            (_, "workspace/symbol") => Ok(self.symbols(params["query"].as_str().unwrap_or(""))),
            (_, "workspace/executeCommand") => self.execute(parameters(params)?),
            _ => Err(RequestError::new(ErrorCode::MethodNotFound, format!("there is no method {method}"))),
        }
    }

    /// Notes what the client can do, and returns what the server can do. The client's capabilities are read one by one,
    /// so that a mistake in one does not lose the others.
    fn initialize(&mut self, params: &Value) -> Value {
        let capabilities = &params["capabilities"];
        let mut encodings = capabilities["general"]["positionEncodings"].as_array().into_iter().flatten();
        let operations = capabilities["workspace"]["workspaceEdit"]["resourceOperations"].as_array();
        self.phase = Phase::Serving;
        self.client = ClientInfo {
            encoding: encodings.find_map(|name| Encoding::named(name.as_str()?)).unwrap_or_default(),
            has_snippets: capabilities["textDocument"]["completion"]["completionItem"]["snippetSupport"]
                == true,
            renames_files: operations.is_some_and(|operations| operations.contains(&json!("rename"))),
            folders: [&params["workspaceFolders"], &json!([{ "uri": params["rootUri"] }])]
                .map(folders)
                .concat(),
        };
        json!({
            "serverInfo": { "name": "terrace", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": {
                "positionEncoding": self.client.encoding.name(),
                "textDocumentSync": { "openClose": true, "change": lsp::TextDocumentSyncKind::Full, "save": true },
                "hoverProvider": true,
                "completionProvider": { "triggerCharacters": [".", "\"", "/", ":"] },
                "definitionProvider": true,
                "referencesProvider": true,
                "renameProvider": { "prepareProvider": true },
                "documentFormattingProvider": true,
                "documentSymbolProvider": true,
                "workspaceSymbolProvider": true,
                "executeCommandProvider": { "commands": [create::COMMAND] },
                "workspace": { "workspaceFolders": { "supported": true, "changeNotifications": true } },
            },
        })
    }

    /// Calls `work` with the document at `uri` and its loaded project. `None` unless the document is open.
    fn with_document<T>(&mut self, uri: &Url, work: impl FnOnce(&View, &Document) -> T) -> Option<T> {
        let view = self.workspace_of(uri)?.view();
        Some(work(&view, view.workspace.document(uri)?))
    }

    /// Answers a request about a whole document with `work`.
    fn in_document<T: Serialize>(
        &mut self,
        params: Value,
        work: fn(&View, &Document) -> T,
    ) -> Result<Value, RequestError> {
        let document: lsp::TextDocumentIdentifier = parameters(params["textDocument"].clone())?;
        Ok(json!(self.with_document(&document.uri, work)))
    }

    /// Answers a request about a position in a document with `work`.
    fn at_cursor<T: Serialize>(
        &mut self,
        params: Value,
        work: impl FnOnce(&Cursor) -> T,
    ) -> Result<Value, RequestError> {
        let lsp::TextDocumentPositionParams { text_document, position } = parameters(params)?;
        let answer = |view: &View, document: &Document| work(&Cursor::new(view, document, position));
        Ok(json!(self.with_document(&text_document.uri, answer)))
    }

    fn rename(&mut self, params: lsp::RenameParams) -> Result<Value, RequestError> {
        let lsp::TextDocumentPositionParams { text_document, position } =
            params.text_document_position_params;
        // Edits must fit the files as they are now, even where the disk cannot be watched.
        self.invalidate_all();
        let renames_files = self.client.renames_files;
        let renamed = self.with_document(&text_document.uri, |view, document| {
            rename::rename(&Cursor::new(view, document, position), &params.new_name, renames_files)
        });
        let Some(renamed) = renamed.transpose()? else { return Ok(Value::Null) };
        for warning in renamed.warnings.iter() {
            self.warn(&describe(warning));
        }
        Ok(renamed.edit)
    }

    /// The symbols that match `query` in all open projects, or in the client's folders if no document is open.
    fn symbols(&mut self, query: &str) -> Value {
        // With no document open, nothing is watched.
        if self.workspaces().all(|workspace| workspace.documents.is_empty()) {
            let uris = self.client.folders.iter().filter_map(|folder| Url::from_file_path(folder).ok());
            let locations: Vec<_> =
                uris.filter_map(|uri| ProjectLocation::of(&uri, &self.client.folders)).collect();
            for location in &locations {
                self.workspace_at(location).is_outdated = true;
            }
        }
        let symbols =
            self.workspaces().flat_map(|workspace| outline::project_symbols(&workspace.view(), query));
        json!(symbols.collect::<Vec<_>>())
    }

    /// Runs the one command that the server has, which creates a stack.
    fn execute(&mut self, params: lsp::ExecuteCommandParams) -> Result<Value, RequestError> {
        if params.command != create::COMMAND {
            return Err(RequestError::new(
                ErrorCode::InvalidParams,
                format!("there is no command {}", params.command),
            ));
        }
        create::create_stack(&params.arguments.unwrap_or_default(), &self.client.folders)?;
        self.invalidate_all();
        Ok(Value::Null)
    }
}

//! Runs the server's loop, and keeps track of open documents. Messages come first, and diagnostics are worked out
//! whenever no message is waiting.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, BufReader, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use gen_lsp_types::{self as lsp, TextDocumentContentChangeEvent as Change};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde_json::{Value, json};
use url::Url;

use super::diagnose::{DiagnosticState, PendingWork};
use super::position::{Encoding, Lines};
use super::requests::{RequestError, parameters};
use super::transport::{self, MalformedMessage};
use super::workspace::{Document, Language, ProjectLocation, Workspace};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Watched;
use crate::base::path::ProjectPath;

/// The length of a pause in typing. Work that is not needed at each keystroke waits for one.
const PAUSE: Duration = Duration::from_millis(200);

/// Something that the loop must react to.
enum Event {
    Message(Result<Message, MalformedMessage>),
    /// Something has changed in the project with this root.
    Disk(PathBuf),
    /// The client has closed our input.
    End,
}

/// The stage of the protocol's life cycle: before `initialize`, after it, or after `shutdown`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Starting,
    Serving,
    ShutDown,
}

/// The capabilities and folders that the client has announced.
#[derive(Default)]
pub(super) struct ClientInfo {
    pub encoding: Encoding,
    pub has_snippets: bool,
    /// Whether the client can rename files as part of an edit.
    pub renames_files: bool,
    /// The client's workspace folders, with links resolved.
    pub folders: Vec<PathBuf>,
}

/// The identity of a workspace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum WorkspaceKey {
    /// The project with this root.
    Project(PathBuf),
    /// A document that is in no project.
    Alone(Url),
}

/// The state of one session with an editor.
pub(super) struct Server {
    pub phase: Phase,
    pub client: ClientInfo,
    workspaces: BTreeMap<WorkspaceKey, (Workspace, DiagnosticState)>,
    /// The diagnostics that the client has now.
    published: BTreeMap<Url, Vec<lsp::Diagnostic>>,
    /// The documents whose latest version has had no diagnostics yet.
    unanswered: BTreeSet<Url>,
    /// The messages to be written before the next event is taken.
    outbox: Vec<Message>,
    /// The channel on which file watchers report changes.
    events: Sender<Event>,
}

/// Serves one editor until it leaves. Returns whether the editor sent `shutdown` first, as it should.
pub(crate) fn serve(input: impl Read + Send + 'static, mut output: impl Write) -> Result<bool> {
    let (events, receiver) = mpsc::channel();
    let mut inbox = Inbox::open(input, events.clone(), receiver)?;
    let mut server = Server {
        phase: Phase::Starting,
        client: ClientInfo::default(),
        workspaces: BTreeMap::new(),
        published: BTreeMap::new(),
        unanswered: BTreeSet::new(),
        outbox: Vec::new(),
        events,
    };
    loop {
        let mut written = Ok(());
        match inbox.next(server.idle_timeout()) {
            None => server.diagnose(&|| inbox.waiting.load(Relaxed) > 0),
            Some(Event::End) => break,
            Some(Event::Disk(root)) => server.invalidate(&WorkspaceKey::Project(root), PendingWork::Reload),
            Some(Event::Message(Err(malformed))) => written = malformed.write(&mut output),
            Some(Event::Message(Ok(Message::Response(_)))) => {}
            Some(Event::Message(Ok(Message::Notification(note)))) if note.method == "exit" => break,
            Some(Event::Message(Ok(Message::Notification(note)))) => server.handle_notification(note),
            Some(Event::Message(Ok(Message::Request(request)))) => {
                if inbox.is_cancelled(&request.id) {
                    let error = RequestError::new(ErrorCode::RequestCanceled, "cancelled");
                    server.respond(request.id, Err(error));
                } else {
                    server.handle_request(request);
                }
            }
        }
        match written.and_then(|()| server.write_outbox(&mut output)) {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => break,
            written => written.map_err(|cause| Diagnostic::io("write to", "the editor", &cause))?,
        }
    }
    Ok(server.phase == Phase::ShutDown)
}

/// The events that the loop has not taken yet.
struct Inbox {
    receiver: Receiver<Event>,
    /// The events that were received early, in a search for a cancellation.
    queue: VecDeque<Event>,
    /// The number of messages that have been read and not taken.
    waiting: Arc<AtomicUsize>,
}

impl Inbox {
    /// Starts a thread that reads messages from `input`, and sends them to `sender`.
    fn open(
        input: impl Read + Send + 'static,
        sender: Sender<Event>,
        receiver: Receiver<Event>,
    ) -> Result<Self> {
        let waiting = Arc::<AtomicUsize>::default();
        let count = waiting.clone();
        let mut input = BufReader::new(input);
        let read = move || {
            let messages = std::iter::from_fn(|| transport::read(&mut input)).map(Event::Message);
            for event in messages.chain([Event::End]) {
                count.fetch_add(1, Relaxed);
                _ = sender.send(event);
            }
        };
        std::thread::Builder::new()
            .spawn(read)
            .map_err(|cause| Diagnostic::io("start", "a thread", &cause))?;
        Ok(Self { receiver, queue: VecDeque::new(), waiting })
    }

    /// The next event, or `None` if none comes within `timeout`.
    fn next(&mut self, timeout: Duration) -> Option<Event> {
        let event = self.queue.pop_front().or_else(|| self.receiver.recv_timeout(timeout).ok())?;
        if matches!(event, Event::Message(_)) {
            self.waiting.fetch_sub(1, Relaxed);
        }
        Some(event)
    }

    /// Whether a notification that cancels this request is already waiting.
    fn is_cancelled(&mut self, id: &RequestId) -> bool {
        self.queue.extend(self.receiver.try_iter());
        let id = json!(id);
        self.queue.iter().any(|event| {
            matches!(event, Event::Message(Ok(Message::Notification(note)))
                if note.method == "$/cancelRequest" && note.params["id"] == id)
        })
    }
}

/// Runs `work`, and turns a panic into an error. A bug in terrace then costs one answer, and not the session.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, RequestError>) -> Result<T, RequestError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(RequestError::new(ErrorCode::InternalError, "terrace failed; its standard error has the cause"))
    })
}

impl Server {
    fn write_outbox(&mut self, output: &mut impl Write) -> io::Result<()> {
        for message in self.outbox.drain(..) {
            message.write(output)?;
        }
        Ok(())
    }

    fn handle_request(&mut self, Request { id, method, params }: Request) {
        let answer = catch_panic(|| self.answer(&method, params));
        self.respond(id, answer);
    }

    fn respond(&mut self, id: RequestId, answer: Result<Value, RequestError>) {
        self.outbox.push(Message::Response(match answer {
            Ok(result) => Response::new_ok(id, result),
            Err(RequestError { code, message }) => Response::new_err(id, code as i32, message),
        }));
    }

    fn handle_notification(&mut self, Notification { method, params }: Notification) {
        if self.phase == Phase::Serving
            && let Err(RequestError { message: cause, .. }) =
                catch_panic(|| self.apply_notification(&method, params))
        {
            self.log(&format!("{method}: {cause}"));
        }
    }

    /// Queues a notification for the client.
    fn notify(&mut self, method: &str, params: impl serde::Serialize) {
        self.outbox.push(Notification::new(method.to_owned(), params).into());
    }

    /// Writes an error to the editor's log.
    fn log(&mut self, message: &str) {
        self.notify("window/logMessage", json!({ "type": lsp::MessageType::Error, "message": message }));
    }

    /// Shows a warning to the user.
    pub fn warn(&mut self, message: &str) {
        self.notify("window/showMessage", json!({ "type": lsp::MessageType::Warning, "message": message }));
    }

    /// Updates the documents and folders as a notification says. Unknown methods are ignored.
    fn apply_notification(&mut self, method: &str, params: Value) -> Result<(), RequestError> {
        match method {
            "textDocument/didOpen" => {
                self.open(parameters::<lsp::DidOpenTextDocumentParams>(params)?.text_document)
            }
            "textDocument/didChange" => self.change(parameters(params)?),
            "textDocument/didClose" => {
                self.close(&parameters::<lsp::DidCloseTextDocumentParams>(params)?.text_document.uri)
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => self.invalidate_all(),
            "workspace/didChangeWorkspaceFolders" => {
                let removed = folders(&params["event"]["removed"]);
                self.client.folders.retain(|folder| !removed.contains(folder));
                self.client.folders.extend(folders(&params["event"]["added"]));
            }
            _ => {}
        }
        Ok(())
    }

    /// The key of the workspace in which the document is open.
    fn key_of(&self, uri: &Url) -> Option<WorkspaceKey> {
        let mut all = self.workspaces.iter();
        all.find(|(_, (workspace, _))| workspace.document(uri).is_some()).map(|(key, _)| key.clone())
    }

    /// The workspace of an open document.
    pub fn workspace_of(&mut self, uri: &Url) -> Option<&mut Workspace> {
        Some(&mut self.workspaces.get_mut(&self.key_of(uri)?)?.0)
    }

    pub fn workspaces(&mut self) -> impl Iterator<Item = &mut Workspace> {
        self.workspaces.values_mut().map(|(workspace, _)| workspace)
    }

    /// The workspace of the project at `location`. The first call makes it, with a watcher for its files.
    pub fn workspace_at(&mut self, location: &ProjectLocation) -> &mut Workspace {
        let events = self.events.clone();
        let root = location.root.clone();
        let encoding = self.client.encoding;
        let new = || {
            let disk = Watched::new(&location.root, move |_| _ = events.send(Event::Disk(root.clone())));
            (
                Workspace::new(Some(Arc::new(disk)), location.shown_root.clone(), encoding),
                DiagnosticState::default(),
            )
        };
        &mut self.workspaces.entry(WorkspaceKey::Project(location.root.clone())).or_insert_with(new).0
    }

    /// Opens a document in the workspace of its project, or else in a workspace of its own.
    fn open(&mut self, lsp::TextDocumentItem { uri, version, text, .. }: lsp::TextDocumentItem) {
        self.close(&uri);
        let (key, path) = match ProjectLocation::of(&uri, &self.client.folders)
            .filter(|location| !location.path.is_root())
        {
            Some(location) => {
                self.workspace_at(&location);
                (WorkspaceKey::Project(location.root), location.path)
            }
            None => {
                let workspace = Workspace::new(None, PathBuf::new(), self.client.encoding);
                self.workspaces
                    .insert(WorkspaceKey::Alone(uri.clone()), (workspace, DiagnosticState::default()));
                (WorkspaceKey::Alone(uri.clone()), path_without_project(&uri))
            }
        };
        let language = Language::of(&path, None);
        self.store_document(&key, Document::new(uri, version, path, language, text));
    }

    /// Applies the client's changes to the text of an open document.
    fn change(&mut self, params: lsp::DidChangeTextDocumentParams) {
        let uri = params.text_document.text_document_identifier.uri;
        let version = params.text_document.version;
        let Some(key) = self.key_of(&uri) else { return };
        let Some(old) = self.workspaces[&key].0.document(&uri) else { return };
        let mut text = old.source.text.clone();
        for change in params.content_changes {
            match change {
                Change::TextDocumentContentChangeWholeDocument(whole) => text = whole.text,
                Change::TextDocumentContentChangePartial(part) => {
                    let lines = Lines::new(&text, self.client.encoding);
                    let start = lines.offset(&text, part.range.start);
                    let end = lines.offset(&text, part.range.end);
                    text.replace_range(start..end.max(start), &part.text);
                }
            }
        }
        self.store_document(&key, Document::new(uri, version, old.path.clone(), old.language, text));
    }

    /// Makes `document` the current version, and schedules its diagnostics.
    fn store_document(&mut self, key: &WorkspaceKey, document: Document) {
        let Some((workspace, _)) = self.workspaces.get_mut(key) else { return };
        self.unanswered.insert(document.uri.clone());
        workspace.documents.insert(document.path.clone(), document);
        self.invalidate(key, PendingWork::Edit);
    }

    /// Forgets a document, and its workspace too if no other document is open there.
    fn close(&mut self, uri: &Url) {
        let Some(key) = self.key_of(uri) else { return };
        let Some((workspace, _)) = self.workspaces.get_mut(&key) else { return };
        self.unanswered.remove(uri);
        workspace.documents.retain(|_, document| document.uri != *uri);
        if workspace.documents.is_empty() {
            self.workspaces.remove(&key);
            self.publish();
        }
        self.invalidate(&key, PendingWork::Edit);
    }

    /// Marks a workspace as outdated, and schedules at least the `pending` work for it.
    fn invalidate(&mut self, key: &WorkspaceKey, pending: PendingWork) {
        if let Some((workspace, state)) = self.workspaces.get_mut(key) {
            workspace.is_outdated = true;
            state.pending = state.pending.max(pending);
        }
    }

    pub fn invalidate_all(&mut self) {
        let keys: Vec<_> = self.workspaces.keys().cloned().collect();
        for key in &keys {
            self.invalidate(key, PendingWork::Edit);
        }
    }

    /// How long to wait for a message before turning to diagnostics.
    fn idle_timeout(&self) -> Duration {
        match self.workspaces.values().map(|(_, state)| state.pending).max() {
            _ if self.phase != Phase::Serving => Duration::MAX,
            None | Some(PendingWork::Nothing) => Duration::MAX,
            Some(PendingWork::Edit) => Duration::ZERO,
            Some(PendingWork::Rules | PendingWork::Reload) => PAUSE,
        }
    }

    /// Does the next piece of work in the workspace where it is most urgent, and publishes the result.
    fn diagnose(&mut self, is_interrupted: &(dyn Fn() -> bool + Sync)) {
        let most_urgent = self.workspaces.values_mut().max_by_key(|(_, state)| state.pending);
        let Some((workspace, state)) = most_urgent else { return };
        if let Err(RequestError { message: cause, .. }) =
            catch_panic(|| Ok(state.advance(workspace, is_interrupted)?))
        {
            self.log(&cause);
        }
        self.publish();
    }

    /// Sends the diagnostics of each file for which they have changed, or whose text has.
    fn publish(&mut self) {
        let mut all = BTreeMap::<Url, Vec<lsp::Diagnostic>>::new();
        let mut versions = BTreeMap::new();
        for (workspace, state) in self.workspaces.values() {
            // This workspace's diagnostics are those of an older text.
            if state.pending == PendingWork::Edit {
                return;
            }
            for (uri, diagnostic) in state.all() {
                all.entry(uri.clone()).or_default().push(diagnostic.clone());
            }
            versions.extend(
                workspace.documents.values().map(|document| (document.uri.clone(), document.version)),
            );
        }
        let differs = |uri: &&Url| all.get(uri) != self.published.get(uri);
        let mut to_publish: BTreeSet<Url> =
            all.keys().chain(self.published.keys()).filter(differs).cloned().collect();
        to_publish.append(&mut self.unanswered);
        for uri in to_publish {
            let version = versions.get(&uri).copied();
            let diagnostics = all.get(&uri).cloned().unwrap_or_default();
            self.notify(
                "textDocument/publishDiagnostics",
                lsp::PublishDiagnosticsParams { uri, version, diagnostics },
            );
        }
        self.published = all;
    }
}

/// The directories of a list of workspace folders.
pub(super) fn folders(list: &Value) -> Vec<PathBuf> {
    let dir =
        |folder: &Value| Url::parse(folder["uri"].as_str()?).ok()?.to_file_path().ok()?.canonicalize().ok();
    list.as_array().into_iter().flatten().filter_map(dir).collect()
}

/// A made-up path for a document that is in no project. A buffer that has never been saved has no extension, and is
/// taken for configuration.
fn path_without_project(uri: &Url) -> ProjectPath {
    let name = uri.path().rsplit('/').next().filter(|name| name.trim_matches('.').contains('.'));
    ProjectPath::root().child(name.unwrap_or("untitled.tm.hcl"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let answer = catch_panic::<()>(|| panic!("on purpose"));
        assert!(matches!(answer, Err(RequestError { code: ErrorCode::InternalError, .. })));
    }

    #[test]
    fn a_request_is_cancelled_while_it_waits() {
        let (sender, receiver) = mpsc::channel();
        let mut inbox = Inbox { receiver, queue: VecDeque::new(), waiting: Arc::default() };
        let note = Notification::new("$/cancelRequest".to_owned(), json!({ "id": 7 }));
        sender.send(Event::Message(Ok(note.into()))).unwrap();
        assert!(!inbox.is_cancelled(&8.into()) && inbox.is_cancelled(&7.into()));
    }
}

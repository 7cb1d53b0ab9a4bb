//! The loop: messages first, and diagnostics whenever none is waiting.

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

use super::diagnose::{Diagnosis, Due};
use super::position::{Encoding, Lines};
use super::requests::{Refusal, parameters};
use super::transport::{self, Malformed};
use super::workspace::{Document, Home, Language, Workspace};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Watched;
use crate::base::path::ProjectPath;

/// What is not needed at each keystroke waits for a pause of this length.
const PAUSE: Duration = Duration::from_millis(200);

enum Event {
    Message(Result<Message, Malformed>),
    /// Something has changed in the project with this root.
    Disk(PathBuf),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Starting,
    Serving,
    ShutDown,
}

/// What the client has said of itself.
#[derive(Default)]
pub(super) struct Client {
    pub encoding: Encoding,
    pub has_snippets: bool,
    pub renames_files: bool,
    /// With links resolved.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Project(PathBuf),
    Alone(Url),
}

pub(super) struct Server {
    pub phase: Phase,
    pub client: Client,
    workspaces: BTreeMap<Key, (Workspace, Diagnosis)>,
    published: BTreeMap<Url, Vec<lsp::Diagnostic>>,
    /// The documents whose latest version has had no diagnostics yet.
    unanswered: BTreeSet<Url>,
    outbox: Vec<Message>,
    events: Sender<Event>,
}

/// Returns whether the client asked it to shut down before it left.
pub(crate) fn serve(input: impl Read + Send + 'static, mut output: impl Write) -> Result<bool> {
    let (events, receiver) = mpsc::channel();
    let mut inbox = Inbox::open(input, events.clone(), receiver)?;
    let (client, workspaces, published, unanswered, outbox) = Default::default();
    let mut server =
        Server { phase: Phase::Starting, client, workspaces, published, unanswered, outbox, events };
    loop {
        let mut written = Ok(());
        match inbox.next(server.patience()) {
            None => server.diagnose(&|| inbox.waiting.load(Relaxed) > 0),
            Some(Event::End) => break,
            Some(Event::Disk(root)) => server.invalidate(&Key::Project(root), Due::Reload),
            Some(Event::Message(Err(malformed))) => written = malformed.write(&mut output),
            Some(Event::Message(Ok(Message::Response(_)))) => {}
            Some(Event::Message(Ok(Message::Notification(note)))) if note.method == "exit" => break,
            Some(Event::Message(Ok(Message::Notification(note)))) => server.notice(note),
            Some(Event::Message(Ok(Message::Request(request)))) => {
                let is_cancelled = inbox.cancels(&request.id);
                server.respond(request, is_cancelled);
            }
        }
        match written
            .and_then(|()| server.outbox.drain(..).try_for_each(|message| message.write(&mut output)))
        {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => break,
            written => written.map_err(|cause| Diagnostic::io("write to", "the editor", &cause))?,
        }
    }
    Ok(server.phase == Phase::ShutDown)
}

struct Inbox {
    receiver: Receiver<Event>,
    queue: VecDeque<Event>,
    /// The number of messages that have been read and not taken.
    waiting: Arc<AtomicUsize>,
}

impl Inbox {
    fn open(
        input: impl Read + Send + 'static,
        sender: Sender<Event>,
        receiver: Receiver<Event>,
    ) -> Result<Self> {
        let waiting = Arc::<AtomicUsize>::default();
        let (count, mut input) = (waiting.clone(), BufReader::new(input));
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

    /// `None` if nothing comes in time.
    fn next(&mut self, patience: Duration) -> Option<Event> {
        let event = self.queue.pop_front().or_else(|| self.receiver.recv_timeout(patience).ok())?;
        if matches!(event, Event::Message(_)) {
            self.waiting.fetch_sub(1, Relaxed);
        }
        Some(event)
    }

    fn cancels(&mut self, id: &RequestId) -> bool {
        self.queue.extend(self.receiver.try_iter());
        let id = json!(id);
        self.queue.iter().any(|event| {
            matches!(event, Event::Message(Ok(Message::Notification(note)))
                if note.method == "$/cancelRequest" && note.params["id"] == id)
        })
    }
}

/// A fault in terrace costs one answer, and not the session.
fn guarded<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Refusal(ErrorCode::InternalError, "terrace failed; its standard error has the cause".to_owned()))
    })
}

impl Server {
    fn respond(&mut self, Request { id, method, params }: Request, is_cancelled: bool) {
        let answer = match is_cancelled {
            true => Err(Refusal(ErrorCode::RequestCanceled, "cancelled".to_owned())),
            false => guarded(|| self.answer(&method, params)),
        };
        self.outbox.push(Message::Response(match answer {
            Ok(result) => Response::new_ok(id, result),
            Err(Refusal(code, message)) => Response::new_err(id, code as i32, message),
        }));
    }

    fn notice(&mut self, Notification { method, params }: Notification) {
        if self.phase == Phase::Serving
            && let Err(Refusal(_, cause)) = guarded(|| self.follow(&method, params))
        {
            self.log(&format!("{method}: {cause}"));
        }
    }

    fn notify(&mut self, method: &str, params: impl serde::Serialize) {
        self.outbox.push(Notification::new(method.to_owned(), params).into());
    }

    fn log(&mut self, message: &str) {
        self.notify("window/logMessage", json!({ "type": lsp::MessageType::Error, "message": message }));
    }

    pub fn warn(&mut self, message: &str) {
        self.notify("window/showMessage", json!({ "type": lsp::MessageType::Warning, "message": message }));
    }

    fn follow(&mut self, method: &str, params: Value) -> Result<(), Refusal> {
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

    fn key_of(&self, uri: &Url) -> Option<Key> {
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

    pub fn enter(&mut self, home: &Home) -> &mut Workspace {
        let (events, root, encoding) = (self.events.clone(), home.root.clone(), self.client.encoding);
        let new = || {
            let disk = Watched::new(&home.root, move |_| _ = events.send(Event::Disk(root.clone())));
            (Workspace::new(Some(Arc::new(disk)), home.shown_root.clone(), encoding), Diagnosis::default())
        };
        &mut self.workspaces.entry(Key::Project(home.root.clone())).or_insert_with(new).0
    }

    fn open(&mut self, lsp::TextDocumentItem { uri, version, text, .. }: lsp::TextDocumentItem) {
        self.close(&uri);
        let (key, path) = match Home::of(&uri, &self.client.folders).filter(|home| !home.path.is_root()) {
            Some(home) => {
                self.enter(&home);
                (Key::Project(home.root), home.path)
            }
            None => {
                let workspace = Workspace::new(None, PathBuf::new(), self.client.encoding);
                self.workspaces.insert(Key::Alone(uri.clone()), (workspace, Diagnosis::default()));
                (Key::Alone(uri.clone()), name_alone(&uri))
            }
        };
        let language = Language::of(&path, None);
        self.put(&key, Document::new(uri, version, path, language, text));
    }

    fn change(&mut self, params: lsp::DidChangeTextDocumentParams) {
        let (uri, version) =
            (params.text_document.text_document_identifier.uri, params.text_document.version);
        let Some(key) = self.key_of(&uri) else { return };
        let Some(old) = self.workspaces[&key].0.document(&uri) else { return };
        let mut text = old.source.text.clone();
        for change in params.content_changes {
            match change {
                Change::TextDocumentContentChangeWholeDocument(whole) => text = whole.text,
                Change::TextDocumentContentChangePartial(part) => {
                    let lines = Lines::new(&text, self.client.encoding);
                    let [start, end] = [part.range.start, part.range.end].map(|at| lines.offset(&text, at));
                    text.replace_range(start..end.max(start), &part.text);
                }
            }
        }
        self.put(&key, Document::new(uri, version, old.path.clone(), old.language, text));
    }

    fn put(&mut self, key: &Key, document: Document) {
        let Some((workspace, _)) = self.workspaces.get_mut(key) else { return };
        self.unanswered.insert(document.uri.clone());
        workspace.documents.insert(document.path.clone(), document);
        self.invalidate(key, Due::Edit);
    }

    fn close(&mut self, uri: &Url) {
        let Some(key) = self.key_of(uri) else { return };
        let Some((workspace, _)) = self.workspaces.get_mut(&key) else { return };
        self.unanswered.remove(uri);
        workspace.documents.retain(|_, document| document.uri != *uri);
        if workspace.documents.is_empty() {
            self.workspaces.remove(&key);
            self.publish();
        }
        self.invalidate(&key, Due::Edit);
    }

    fn invalidate(&mut self, key: &Key, due: Due) {
        if let Some((workspace, diagnosis)) = self.workspaces.get_mut(key) {
            workspace.is_outdated = true;
            diagnosis.due = diagnosis.due.max(due);
        }
    }

    pub fn invalidate_all(&mut self) {
        let keys: Vec<_> = self.workspaces.keys().cloned().collect();
        keys.iter().for_each(|key| self.invalidate(key, Due::Edit));
    }

    /// How long to wait for a message before turning to diagnostics.
    fn patience(&self) -> Duration {
        match self.workspaces.values().map(|(_, diagnosis)| diagnosis.due).max() {
            _ if self.phase != Phase::Serving => Duration::MAX,
            None | Some(Due::Nothing) => Duration::MAX,
            Some(Due::Edit) => Duration::ZERO,
            Some(Due::Rules | Due::Reload) => PAUSE,
        }
    }

    fn diagnose(&mut self, is_interrupted: &(dyn Fn() -> bool + Sync)) {
        let most_due = self.workspaces.values_mut().max_by_key(|(_, diagnosis)| diagnosis.due);
        let Some((workspace, diagnosis)) = most_due else { return };
        if let Err(Refusal(_, cause)) = guarded(|| Ok(diagnosis.advance(workspace, is_interrupted)?)) {
            self.log(&cause);
        }
        self.publish();
    }

    fn publish(&mut self) {
        let mut all = BTreeMap::<Url, Vec<lsp::Diagnostic>>::new();
        let (mut versions, mut owed) = (BTreeMap::new(), BTreeSet::new());
        for (workspace, diagnosis) in self.workspaces.values() {
            // What it has is of an older text.
            if diagnosis.due == Due::Edit {
                return;
            }
            for (uri, diagnostic) in diagnosis.all() {
                all.entry(uri.clone()).or_default().push(diagnostic.clone());
            }
            versions.extend(
                workspace.documents.values().map(|document| (document.uri.clone(), document.version)),
            );
        }
        owed.extend(
            all.keys()
                .chain(self.published.keys())
                .filter(|uri| all.get(uri) != self.published.get(uri))
                .cloned(),
        );
        owed.append(&mut self.unanswered);
        for uri in owed {
            let (version, diagnostics) =
                (versions.get(&uri).copied(), all.get(&uri).cloned().unwrap_or_default());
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

/// A buffer that has never been saved has no extension, and is taken for configuration.
fn name_alone(uri: &Url) -> ProjectPath {
    let name = uri.path().rsplit('/').next().filter(|name| name.trim_matches('.').contains('.'));
    ProjectPath::root().child(name.unwrap_or("untitled.tm.hcl"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let answer = guarded::<()>(|| panic!("on purpose"));
        assert!(matches!(answer, Err(Refusal(ErrorCode::InternalError, _))));
    }

    #[test]
    fn a_request_is_cancelled_while_it_waits() {
        let (sender, receiver) = mpsc::channel();
        let mut inbox = Inbox { receiver, queue: VecDeque::new(), waiting: Arc::default() };
        let note = Notification::new("$/cancelRequest".to_owned(), json!({ "id": 7 }));
        sender.send(Event::Message(Ok(note.into()))).unwrap();
        assert!(!inbox.cancels(&8.into()) && inbox.cancels(&7.into()));
    }
}

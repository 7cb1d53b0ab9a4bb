//! A client that names files by their paths in the sandbox, and places by the text around them.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use crate::sandbox::{Sandbox, TERRACE};

/// An editor's side of a session with a running `terrace lsp`.
pub struct Client<'s> {
    repo: &'s Sandbox,
    pub server: Child,
    messages: Receiver<Value>,
    /// The last number that was used as a request's id or a document's version.
    count: i32,
    /// The text of each open document.
    pub texts: BTreeMap<String, String>,
    /// The latest diagnostics of each file.
    published: BTreeMap<String, Value>,
    /// The messages that the server has shown or logged.
    pub shown: Vec<String>,
}

impl<'s> Client<'s> {
    /// Starts the server in `repo`, and initialises it.
    pub fn new(repo: &'s Sandbox) -> Self {
        let mut client = Self::spawn(repo, repo.command(TERRACE).arg("lsp"));
        let capabilities = json!({ "workspace": { "workspaceEdit": { "resourceOperations": ["rename"] } } });
        client.result("initialize", json!({ "capabilities": capabilities }));
        client
    }

    /// Starts the server with `command`, and sends it nothing.
    pub fn spawn(repo: &'s Sandbox, command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            while let Some(message) = read(&mut output) {
                if sender.send(message).is_err() {
                    break;
                }
            }
        });
        Self {
            repo,
            server,
            messages,
            count: 0,
            texts: BTreeMap::new(),
            published: BTreeMap::new(),
            shown: Vec::new(),
        }
    }

    /// The URI of the file `name`. A name that is a URI already is kept.
    pub fn uri(&self, name: &str) -> String {
        Url::parse(name).or_else(|_| Url::from_file_path(self.repo.path(name))).unwrap().to_string()
    }

    /// The path in the sandbox of the file at `uri`, or else the URI itself.
    fn name(&self, uri: &Value) -> String {
        let uri = uri.as_str().unwrap();
        let path = Url::parse(uri).unwrap().to_file_path().ok();
        path.and_then(|path| Some(path.strip_prefix(&self.repo.dir).ok()?.to_str()?.to_owned()))
            .unwrap_or(uri.into())
    }

    /// Sends raw bytes, with no header.
    pub fn write(&mut self, bytes: &[u8]) {
        self.server.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, body: impl ToString) {
        let body = body.to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Waits for the next message, and notes any diagnostics or text for the user in it.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let Ok(message) = self.messages.recv_timeout(Duration::from_secs(60)) else {
            panic!("the server is silent, after {:#?}", self.published)
        };
        let params = &message["params"];
        match message["method"].as_str() {
            Some("textDocument/publishDiagnostics") => {
                _ = self.published.insert(self.name(&params["uri"]), params.clone())
            }
            Some("window/showMessage" | "window/logMessage") => {
                self.shown.push(params["message"].to_string())
            }
            _ => {}
        }
        message
    }

    /// Sends a request, and returns the whole response.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.count += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.count, "method": method, "params": params }));
        loop {
            let message = self.receive();
            if message["id"] == self.count {
                return message;
            }
        }
    }

    /// Sends a request that must succeed, and returns its result.
    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let response = self.request(method, params);
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    /// Gives a document this text, opening it if need be, and waits for its diagnostics.
    #[track_caller]
    pub fn edit(&mut self, name: &str, text: &str) {
        self.count += 1;
        let document =
            json!({ "uri": self.uri(name), "version": self.count, "languageId": "terramate", "text": text });
        let method =
            if self.texts.insert(name.into(), text.into()).is_some() { "didChange" } else { "didOpen" };
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        self.notify(&format!("textDocument/{method}"), params);
        while self.published.get(name).is_none_or(|params| params["version"] != self.count) {
            self.receive();
        }
    }

    pub fn open(&mut self, name: &str) {
        if !self.texts.contains_key(name) {
            self.edit(name, &self.repo.read(name));
        }
    }

    /// The parameters of a request at `place`, which is a piece of the document with `|` for the cursor.
    #[track_caller]
    pub fn at(&mut self, name: &str, place: &str) -> Value {
        self.open(name);
        let text = &self.texts[name];
        let before = &text[..text.find(&place.replace('|', "")).expect(place) + place.find('|').unwrap()];
        let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
        let position = json!({ "line": before.matches('\n').count(), "character": character });
        json!({ "textDocument": { "uri": self.uri(name) }, "position": position })
    }

    /// The result of the request `textDocument/{method}` at `place`.
    #[track_caller]
    pub fn ask(&mut self, method: &str, name: &str, place: &str) -> Value {
        let params = self.at(name, place);
        self.result(&format!("textDocument/{method}"), params)
    }

    /// The locations that a request returns, each as `file:line:column`, counted from 1.
    #[track_caller]
    pub fn locations(&mut self, method: &str, name: &str, place: &str) -> Vec<String> {
        let found = self.ask(method, name, place);
        found.as_array().unwrap().iter().map(|it| self.place(&self.name(&it["uri"]), &it["range"])).collect()
    }

    fn place(&self, name: &str, range: &Value) -> String {
        let [line, column] = ["line", "character"].map(|key| range["start"][key].as_u64().unwrap() + 1);
        format!("{name}:{line}:{column}")
    }

    /// All diagnostics that are in force, one on a line.
    pub fn diagnostics(&mut self) -> String {
        // The diagnostics of other files arrive before the answer to this request.
        self.request("$/nothing", Value::Null);
        self.known_diagnostics()
    }

    fn known_diagnostics(&self) -> String {
        let all = self.published.iter().flat_map(|(name, params)| {
            params["diagnostics"].as_array().unwrap().iter().map(move |it| {
                let code = it["code"].as_str().unwrap_or("-");
                let message = it["message"].as_str().unwrap();
                format!(
                    "{} {} {code} {}\n",
                    self.place(name, &it["range"]),
                    it["severity"],
                    message.replace('\n', "; ")
                )
            })
        });
        all.collect()
    }

    /// Receives messages until the diagnostics in force `are_right`.
    #[track_caller]
    pub fn until_diagnostics(&mut self, are_right: impl Fn(&str) -> bool) {
        while !are_right(&self.known_diagnostics()) {
            self.receive();
        }
    }

    /// Carries out a `WorkspaceEdit` on the disk.
    pub fn apply(&self, edit: &Value) {
        let edit_file = |uri: &Value, edits: &Value| {
            let name = self.name(uri);
            self.repo.write(&name, edited(&self.repo.read(&name), edits));
        };
        for (uri, edits) in edit["changes"].as_object().into_iter().flatten() {
            edit_file(&json!(uri), edits);
        }
        for change in edit["documentChanges"].as_array().into_iter().flatten() {
            if change["kind"] == "rename" {
                let [from, to] = ["oldUri", "newUri"].map(|key| self.repo.path(&self.name(&change[key])));
                std::fs::create_dir_all(to.parent().unwrap())
                    .and_then(|()| std::fs::rename(from, to))
                    .unwrap();
            } else {
                edit_file(&change["textDocument"]["uri"], &change["edits"]);
            }
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn read(output: &mut impl std::io::BufRead) -> Option<Value> {
    let mut header = String::new();
    output.read_line(&mut header).and_then(|_| output.read_line(&mut header)).ok()?;
    let mut body = vec![0; header.strip_prefix("Content-Length: ")?.trim().parse().unwrap()];
    output.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap())
}

/// Applies `edits` to `text`. The edits are sorted, and count in UTF-16 from after any byte order mark.
pub fn edited(text: &str, edits: &Value) -> String {
    let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    let mut units: Vec<u16> = text.encode_utf16().collect();
    let offset = |position: &Value| {
        let before = text.split_inclusive('\n').take(position["line"].as_u64().unwrap() as usize);
        before.flat_map(str::encode_utf16).count() + position["character"].as_u64().unwrap() as usize
    };
    for edit in edits.as_array().unwrap().iter().rev() {
        let range = offset(&edit["range"]["start"])..offset(&edit["range"]["end"]);
        units.splice(range, edit["newText"].as_str().unwrap().encode_utf16());
    }
    mark.to_owned() + &String::from_utf16(&units).unwrap()
}

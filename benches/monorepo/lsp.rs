//! Times the language server while a global that every stack uses is edited.

use std::io::BufReader;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use crate::{Program, reference};

const GLOBALS: &str = "stacks/shared.tm.hcl";

/// A client of the language server, with one open document.
struct Editor {
    server: Child,
    output: BufReader<ChildStdout>,
    uri: String,
    version: i32,
}

pub fn table(ours: &Program, stacks: usize) {
    let edits: usize =
        std::env::var("TERRACE_BENCH_EDITS").map_or(1000, |count| count.parse().expect("a number"));
    let repo = reference::monorepo(stacks);
    ours.time(&repo, "generate");
    let mut command = Command::new(&ours.path);
    let mut server =
        repo.prepare(&mut command).arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(server.stdout.take().unwrap());
    let path = repo.dir.join(GLOBALS);
    let mut editor =
        Editor { server, output, uri: url::Url::from_file_path(&path).unwrap().into(), version: 0 };
    let text = std::fs::read_to_string(path).unwrap();
    editor.request("initialize", json!({}));
    editor.edit("didOpen", &text, |_| true);

    println!(
        "{stacks} stacks\n\n| From an edit to | Count | Median | 95th percentile | Processor time |\n|---|---|---|---|---|"
    );
    let mut memory = Vec::new();
    // Every other edit is a mistake that fails all stacks. The others change a file in each.
    editor.row("errors, or their end", edits, |editor, round| {
        let is_wrong = round % 2 == 1;
        let value = if is_wrong { format!("${{global.missing{round}}}") } else { round.to_string() };
        editor.edit("didChange", &text.replace("%s-%s", &format!("%s-%s-{value}")), |shown| {
            shown.contains("global.missing") == is_wrong
        });
        if (round + 1) % (edits / 5).max(1) == 0 {
            memory.push(format!("{} after {}", editor.memory(), round + 1));
        }
    });
    editor.row("the findings of `check`, after a pause", edits / 20, |editor, round| {
        let name = format!("unused{round}");
        editor
            .edit("didChange", &format!("{text}globals {{\n{name} = 1\n}}\n"), |shown| shown.contains(&name));
    });
    let position =
        json!({ "textDocument": { "uri": editor.uri }, "position": { "line": 2, "character": 3 } });
    editor.row("hover", edits / 20, |editor, round| {
        editor.send_text("didChange", &text.replace("%s-%s", &format!("%s-%s-{round}")));
        assert!(editor.request("textDocument/hover", position.clone()).to_string().contains("has 4 values"));
    });
    println!("\nResident memory in MiB: {} edits; {} at the end\n", memory.join(", "), editor.memory());
    editor.server.kill().and_then(|()| editor.server.wait()).unwrap();
}

impl Editor {
    /// Times `count` rounds of `work`, and prints them as one row of the table.
    fn row(&mut self, name: &str, count: usize, mut work: impl FnMut(&mut Self, usize)) {
        let before = self.processor_time();
        let count = count.max(1);
        let time = |round| {
            let start = Instant::now();
            work(self, round);
            start.elapsed()
        };
        let mut times: Vec<_> = (0..count).map(time).collect();
        times.sort();
        let each = (self.processor_time() - before) / count as u32;
        println!(
            "| {name} | {count} | {:.0?} | {:.0?} | {each:.0?} |",
            times[count / 2],
            times[count * 95 / 100]
        );
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn receive(&mut self) -> Message {
        Message::read(&mut self.output).unwrap().expect("the server has ended")
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(Request::new(0.into(), method.to_owned(), params));
        loop {
            if let Message::Response(response) = self.receive() {
                return response.response_result.unwrap();
            }
        }
    }

    fn send_text(&mut self, method: &str, text: &str) {
        self.version += 1;
        let document =
            json!({ "uri": self.uri, "version": self.version, "languageId": "terramate", "text": text });
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        self.send(Notification::new(format!("textDocument/{method}"), params));
    }

    /// Sends `text`, and waits for diagnostics of it that `are_awaited`.
    fn edit(&mut self, method: &str, text: &str, are_awaited: impl Fn(&str) -> bool) {
        self.send_text(method, text);
        loop {
            if let Message::Notification(Notification { params, .. }) = self.receive()
                && params["version"] == self.version
                && are_awaited(&params["diagnostics"].to_string())
            {
                return;
            }
        }
    }

    /// The processor time of all the server's threads so far. Zero where there is no `/proc`.
    fn processor_time(&self) -> Duration {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.server.id())).unwrap_or_default();
        let fields = status.rsplit(')').next().unwrap_or("").split_whitespace();
        Duration::from_millis(
            10 * fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>(),
        )
    }

    /// The server's resident memory in MiB.
    fn memory(&self) -> u64 {
        crate::memory_mib(self.server.id(), "VmRSS").expect("the server runs")
    }
}

//! Tests how a release is packed and installed: `.ci/release`, `install.sh`, `action.yml` and the first steps of the
//! CI recipes.

mod action;
mod archives;
mod script;

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

use crate::sandbox::{Output, Sandbox};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TARGETS: [&str; 5] = [
    "x86_64-unknown-linux-musl",
    "aarch64-unknown-linux-musl",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "x86_64-pc-windows-msvc",
];
/// Where the site keeps the files of this version.
const FILES: &str = concat!("site/files/v", env!("CARGO_PKG_VERSION"));

/// A sandbox with the files that a release is made from, and a local server that offers its directory `site` under
/// GitHub's URLs for releases.
struct Site {
    sandbox: Sandbox,
    url: String,
}

impl Site {
    /// A site with no release yet.
    fn empty() -> Self {
        let sandbox = Sandbox::copy_of(&["Cargo.toml", "LICENSE", "README.md", "install.sh", "action.yml"]);
        sandbox.sh(&format!("mkdir .ci; cp '{}/.ci/release' .ci", env!("CARGO_MANIFEST_DIR")));
        sandbox.write("CHANGELOG.md", "# Changes\n");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let root = sandbox.path("site");
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                _ = answer(connection, &root);
            }
        });
        Self { sandbox, url }
    }

    /// A site with a release whose programs only tell their version and their target.
    fn with_stand_ins() -> Self {
        let site = Self::empty();
        for target in TARGETS {
            let script =
                format!("#!/bin/sh\nif [ \"$1\" = version ]; then echo {VERSION}; else echo {target}; fi\n");
            site.write("stand-in", &script);
            site.write("stand-in.exe", &script);
            site.sh(&format!(".ci/release pack stand-in {target} {FILES}"));
        }
        site.sh(&format!(".ci/release seal {FILES}"));
        site.pretend("Linux", "x86_64");
        site
    }

    /// Sets what `uname` says to the scripts of [`Self::run`].
    fn pretend(&self, system: &str, processor: &str) {
        self.write("tools/uname", format!("#!/bin/sh\n[ $1 = -s ] && echo {system} || echo {processor}\n"));
        self.sh("chmod +x tools/uname");
    }

    /// Runs a script in which `$SITE` is the server, `$RELEASE` this version on it, and `$FILES` its directory.
    fn run(&self, script: &str) -> Output {
        let release = format!("$SITE/team/terrace/releases/download/v{VERSION}");
        let variables = format!("SITE={}; RELEASE={release} FILES={FILES} PATH=$PWD/tools:$PATH", self.url);
        self.attempt(&format!("{variables}\n{script}"))
    }

    /// Parses YAML `text` with terrace's own `tm_yamldecode`.
    fn yaml(&self, text: &str) -> Value {
        self.write("../read.yml", text);
        let read =
            "cp ../read.yml .; terrace experimental eval --as-json 'tm_yamldecode(tm_file(\"read.yml\"))'";
        serde_json::from_str(&self.sh(read)).unwrap()
    }
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Answers one HTTP request from the files below `root`. Downloads are redirected, as GitHub's are.
///
/// Only half of a file is sent if one with `.cut` added to its name lies beside it.
fn answer(mut connection: TcpStream, root: &Path) -> io::Result<()> {
    let lines = BufReader::new(&connection).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
    let path = path.replace("/latest/download/", &format!("/download/v{VERSION}/"));
    let mut send = |status: &str, length: usize, body: &[u8]| {
        write!(connection, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n")?;
        connection.write_all(body)
    };
    if let Some(file) = path.strip_prefix("/team/terrace/releases/download/") {
        return send(&format!("302 Found\r\nLocation: /files/{file}"), 0, b"");
    }
    match std::fs::read(root.join(&path[1..])) {
        Ok(body) if root.join(format!("{}.cut", &path[1..])).exists() => {
            send("200 OK", body.len(), &body[..body.len() / 2])
        }
        Ok(body) => send("200 OK", body.len(), &body),
        Err(_) => send("404 Not Found", 9, b"Not Found"),
    }
}

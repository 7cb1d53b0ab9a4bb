//! Times whole runs of terrace: `cargo bench`, or one table, as in `cargo bench -- jobs`.
//!
//! `TERRACE_BENCH_PEER` names a Terramate binary to time beside it, `TERRACE_BENCH_STACKS` the size,
//! `TERRACE_BENCH_DIRECTION` a word in the directions to grow, and `TERRACE_BENCH_PROGRAM` another build to time.

mod bundles;
mod config_merge;
mod deploy;
#[cfg(feature = "lsp")]
mod lsp;
mod reference;
mod scaling;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use workload::Repo;

const ROUNDS: usize = 5;

fn main() {
    let tables: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |table: &str| tables.is_empty() || tables.iter().any(|wanted| wanted == table);
    let path = std::env::var_os("TERRACE_BENCH_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_terrace").into());
    let ours = Program { path: path.into(), is_peer: false };
    let stacks =
        std::env::var("TERRACE_BENCH_STACKS").map_or(500, |count| count.parse().expect("a number of stacks"));
    let peer =
        std::env::var_os("TERRACE_BENCH_PEER").map(|path| Program { path: path.into(), is_peer: true });
    if is_wanted("jobs") {
        jobs(&ours, peer.as_ref(), stacks);
    }
    if is_wanted("bundles") {
        bundles::table(&ours, peer.as_ref(), stacks);
    }
    #[cfg(feature = "lsp")]
    if is_wanted("editor") {
        lsp::table(&ours, stacks);
    }
    if is_wanted("layered") {
        config_merge::table(&ours);
    }
    if is_wanted("memory") {
        deploy::memory_table(&ours);
    }
    if is_wanted("scaling") {
        scaling::table(&ours);
    }
}

/// Prints the table of everyday commands on the reference monorepo.
fn jobs(ours: &Program, peer: Option<&Program>, stacks: usize) {
    let repo = reference::monorepo(stacks);
    ours.time(&repo, "generate");
    repo.branch_off();
    repo.write("modules/base-0/extra.tf", "# edited\n");
    repo.commit();

    println!(
        "{stacks} stacks, median of {ROUNDS} rounds\n\n| Job | terrace | Peer | Ratio |\n|---|---|---|---|"
    );
    let mut version = 0;
    for (job, arguments) in [
        ("check", "generate --detailed-exit-code"),
        ("list", "list"),
        ("changed", "list --changed"),
        ("rewrite", "generate"),
    ] {
        compare(job, ours, peer, |program| {
            median(|| {
                if job == "rewrite" {
                    version += 1;
                    repo.write("templates/backend.tm.hcl", &workload::backend(version));
                }
                program.time(&repo, arguments)
            })
        });
    }
    let check = || median(|| ours.processor_time(&repo, "generate --detailed-exit-code"));
    ours.time(&repo, "generate");
    let without = check();
    reference::add_inventory(&repo, stacks);
    println!("\nWith an inventory, check takes {:.2}x the processor time", check().div_duration_f64(without));
    println!(
        "\nFloor, one thread listing every directory and reading every file: {:.1?}\n",
        median(|| floor(&repo.dir))
    );
}

/// Prints one row of a table.
fn compare(job: &str, ours: &Program, peer: Option<&Program>, mut time: impl FnMut(&Program) -> Duration) {
    let own = time(ours);
    let other = peer.map(time);
    let compared =
        other.map_or(" | ".to_owned(), |other| format!("{other:.1?} | {:.0}x", other.div_duration_f64(own)));
    println!("| {job} | {own:.1?} | {compared} |");
}

/// The time that one thread needs to list every directory and read every file.
fn floor(root: &Path) -> Duration {
    let start = Instant::now();
    for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.unwrap();
        if entry.file_type().is_file() {
            std::hint::black_box(fs::read(entry.path()).unwrap());
        }
    }
    start.elapsed()
}

fn median(mut measure: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..ROUNDS).map(|_| measure()).collect();
    times.sort();
    times[ROUNDS / 2]
}

/// A figure of a process's memory, such as `VmRSS`, in MiB. A process that has ended has none.
fn memory_mib(process: u32, figure: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(figure))?;
    let kib: u64 = line.split_whitespace().nth(1)?.parse().ok()?;
    Some(kib / 1024)
}

/// What one process has used.
struct Cost {
    /// User and system time. Linux tells it in hundredths of a second.
    processor_time: Duration,
    /// The largest resident size.
    peak_mib: u64,
}

/// A binary to time: terrace, or Terramate as its peer.
struct Program {
    path: PathBuf,
    is_peer: bool,
}

impl Program {
    /// User and system time, children included, which other load on the machine hardly changes.
    fn processor_time(&self, repo: &Repo, arguments: &str) -> Duration {
        let script = format!("TIMEFORMAT='%U %S'; {{ time \"$0\" {arguments} >/dev/null 2>&3; }} 3>&2 2>&1");
        let mut command = Command::new("bash");
        let output = repo
            .prepare(&mut command)
            .env("LC_ALL", "C")
            .args(["-c", &script])
            .arg(&self.path)
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        let times = String::from_utf8(output.stdout).unwrap();
        Duration::from_secs_f64(times.split_whitespace().map(|seconds| seconds.parse::<f64>().unwrap()).sum())
    }

    /// What one run costs, without the programs that it starts. A script beside `repo` stands in for Terraform.
    fn own_cost(&self, repo: &Repo, arguments: &str) -> Cost {
        let mut command = Command::new(&self.path);
        repo.prepare(&mut command).args(arguments.split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child =
            command.env("TERRACE_TERRAFORM", repo.dir.with_file_name("terraform")).spawn().unwrap();
        let mut peak_mib = 0;
        // A process that has ended keeps its times until it is waited for, but not its memory.
        let ticks: u64 = loop {
            std::thread::sleep(Duration::from_millis(10));
            peak_mib = memory_mib(child.id(), "VmHWM").unwrap_or(peak_mib);
            let status = fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
            let fields: Vec<&str> = status.rsplit_once(") ").unwrap().1.split(' ').collect();
            if fields[0] == "Z" {
                break fields[11..13].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum();
            }
        };
        assert!(child.wait().unwrap().success(), "`{arguments}` has failed");
        Cost { processor_time: Duration::from_millis(10 * ticks), peak_mib }
    }

    /// The wall-clock time of one run, which must succeed.
    fn time(&self, repo: &Repo, arguments: &str) -> Duration {
        // Terramate reports usage and looks for updates, so it gets no network.
        let mut command = Command::new(if self.is_peer { Path::new("unshare") } else { &self.path });
        if self.is_peer {
            command.arg("-rn").arg(&self.path);
        }
        repo.prepare(&mut command).args(arguments.split(' ')).stdout(Stdio::null());
        let start = Instant::now();
        let status = command.status().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
        assert!(status.success(), "{command:?} ended with {status}");
        start.elapsed()
    }
}

//! Parses the command line and runs its command. Each command has a file or a directory, and only this module prints.

mod activity;
mod check;
mod clone;
mod cloud;
mod completions;
mod config;
mod console;
mod context;
mod create;
mod debug;
mod deploy;
mod eval;
mod experimental;
mod explain;
mod flags;
mod fmt;
mod frequent;
mod generate;
mod graph;
mod help;
mod init;
mod layer;
mod list;
mod log;
mod lsp;
mod r#move;
mod progress;
mod provider;
#[cfg(test)]
mod reference;
#[cfg_attr(not(all(feature = "kubernetes", unix)), path = "no_remote.rs")]
mod remote;
mod run;
mod run_graph;
mod safeguards;
mod script;
mod selection;
mod stand_in;
mod trigger;
mod vendor;
mod version;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::context::{Context, GlobalArgs};
use crate::base::diagnostic::Diagnostics;

/// The exit status of a command, or the errors that make it 1.
type Outcome = Result<ExitCode, Diagnostics>;

/// The exit status that says "it worked, and there are changes".
const HAS_CHANGES: u8 = 2;

/// Room for the deepest nesting that the limits allow, in any thread that evaluates.
const STACK_BYTES: usize = 16 << 20;

#[derive(Parser)]
#[command(
    name = "terrace",
    about,
    args_override_self = true,
    after_help = "Example:\n  terrace generate && terrace list --changed"
)]
struct Cli {
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    #[command(flatten)]
    global: GlobalArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Generate(generate::Args),
    List(list::Args),
    Run(Box<run::Args>),
    Script(script::Args),
    Plan(Box<deploy::plan::Args>),
    Review(deploy::review::Args),
    Apply(Box<deploy::apply::Args>),
    Status(deploy::status::Args),
    History(deploy::history::Args),
    Record(deploy::record::Args),
    Trigger(trigger::Args),
    Init(init::Args),
    Create(create::Args),
    Check(check::Args),
    Fmt(fmt::Args),
    Explain(explain::Args),
    Graph(graph::Args),
    Move(r#move::Args),
    Clone(clone::Args),
    Config(config::Args),
    Provider(provider::Args),
    Layer(layer::Args),
    Remote(remote::Args),
    Lsp(lsp::Args),
    Debug(debug::Args),
    Experimental(experimental::Args),
    Completions(completions::Args),
    Version(version::Args),
    Cloud(cloud::Unsupported),
    Ui(cloud::Unsupported),
    Scaffold(cloud::Unsupported),
    Component(cloud::Unsupported),
    Package(cloud::Unsupported),
}

/// Runs terrace with the arguments of this process.
pub fn main() -> ExitCode {
    // Freeing a project takes longer than some commands do, so the worker answers first and is not waited for.
    let (answer, status) = std::sync::mpsc::channel();
    let work = move || {
        let mut context = None;
        _ = answer.send(parse_and_run(&mut context));
        std::mem::forget(context);
    };
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work) {
        Ok(_) => status.recv().unwrap_or(ExitCode::FAILURE),
        Err(_) => parse_and_run(&mut None),
    }
}

/// The name that terrace calls itself: `terramate` if it was started through a link of that name.
fn program_name() -> &'static str {
    let program = std::env::args_os().next().unwrap_or_default();
    if std::path::Path::new(&program).file_stem().is_some_and(|name| name == "terramate") {
        "terramate"
    } else {
        "terrace"
    }
}

/// Runs the command of this process, and shows its errors. The caller keeps `context`, so that it need not be freed.
fn parse_and_run(context: &mut Option<Context>) -> ExitCode {
    if provider::is_started_as_plugin() {
        return provider::serve();
    }
    if let Some(status) = stand_in::run_if_started_by_terragrunt() {
        return status;
    }
    let cli = match flags::parse(lsp::translated(std::env::args_os().collect())) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            // clap's own status for bad usage is 2, which here means "has changes".
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let command = if cli.version { Some(Command::Version(version::Args::default())) } else { cli.command };
    let Some(command) = command else {
        _ = help::with_screens(Cli::command()).print_help();
        return ExitCode::SUCCESS;
    };
    Context::new(cli.global).and_then(|cx| run(command, context.insert(cx))).unwrap_or_else(|errors| {
        context::show(errors);
        ExitCode::FAILURE
    })
}

fn run(command: Command, cx: &Context) -> Outcome {
    match command {
        Command::Generate(args) => generate::run(args, cx),
        Command::List(args) => list::run(args, cx),
        Command::Run(args) => run::run(*args, cx),
        Command::Script(args) => script::run(args, cx),
        Command::Plan(args) => deploy::plan::run(*args, cx),
        Command::Review(args) => deploy::review::run(args, cx),
        Command::Apply(args) => deploy::apply::run(*args, cx),
        Command::Status(args) => deploy::status::run(args, cx),
        Command::History(args) => deploy::history::run(args, cx),
        Command::Record(args) => deploy::record::run(args, cx),
        Command::Trigger(args) => trigger::run(args, cx),
        Command::Init(args) => init::run(args, cx),
        Command::Create(args) => create::run(args, cx),
        Command::Check(args) => check::run(args, cx),
        Command::Fmt(args) => fmt::run(args, cx),
        Command::Explain(args) => explain::run(args, cx),
        Command::Graph(args) => graph::run(args, cx),
        Command::Move(args) => r#move::run(args, cx),
        Command::Clone(args) => clone::run(args, cx),
        Command::Config(args) => config::run(args, cx),
        Command::Provider(args) => provider::run(args, cx),
        Command::Layer(args) => layer::run(args, cx),
        Command::Remote(args) => remote::run(args, cx),
        Command::Lsp(args) => lsp::run(args, cx),
        Command::Debug(args) => debug::run(args, cx),
        Command::Experimental(args) => experimental::run(args, cx),
        Command::Completions(args) => completions::run(args, cx),
        Command::Version(args) => version::run(args, cx),
        Command::Cloud(_) => cloud::unsupported("cloud"),
        Command::Ui(_) => cloud::unsupported("ui"),
        Command::Scaffold(_) => cloud::unsupported("scaffold"),
        Command::Component(_) => cloud::unsupported("component"),
        Command::Package(_) => cloud::unsupported("package"),
    }
}

//! The language server. It loads the project with the editor's unsaved text laid over the disk.
//!
//! `server` runs the loop and keeps a `workspace` for each project. `requests` sends each request to the module that
//! answers it, usually with a `cursor`, which tells what stands at a position. `diagnose` runs between messages.

mod completion;
mod create;
mod cursor;
mod diagnose;
mod hover;
mod index;
mod links;
mod navigate;
mod outline;
mod position;
mod rename;
mod requests;
mod scopes;
mod server;
mod transport;
mod workspace;
mod yaml;

pub(crate) use server::serve;

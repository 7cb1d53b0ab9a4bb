//! The language server. It loads the project with the editor's unsaved text laid over the disk.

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

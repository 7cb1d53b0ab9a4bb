//! Tests `terrace layer` with real OpenTofu and a real S3 server.

mod base_protection;
mod cascade;
mod commands;
mod defaults;
mod definitions;
mod import;
mod messages;
pub mod minio;
mod moving;
mod planning;
mod recovery;
mod released;
mod settings;
mod sharing;
mod staging;
mod team;

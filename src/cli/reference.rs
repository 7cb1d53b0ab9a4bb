//! Keeps `docs/cli.md` current.

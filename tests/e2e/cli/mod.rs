//! Tests what holds for every command.

mod printed_text;

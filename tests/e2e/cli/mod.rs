//! What holds for every command.

mod printed_text;

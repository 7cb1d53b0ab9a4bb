//! The `terrace` program, which chooses an allocator and calls the library.

// An unoptimised build would call `memcpy` from within `memcpy`.
#[cfg(all(target_arch = "x86_64", any(test, all(target_env = "musl", not(debug_assertions)))))]
mod musl;

// With the system's allocator, a fifth of `generate` is spent in `malloc` and `free`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // The allocator turns huge pages off for the whole process, which the commands that it runs would inherit.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    terrace::main()
}

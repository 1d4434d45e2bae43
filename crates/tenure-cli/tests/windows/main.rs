//! tenure on Windows, against real processes. `scripts/wine` runs these from Linux.
//!
//! This program is the tests, the commands that they run (`parts`), and the library's helper.

#[cfg(windows)]
mod suite;

#[cfg(windows)]
fn main() -> std::process::ExitCode {
    suite::main()
}

#[cfg(not(windows))]
fn main() {
    eprintln!("NOT RUN: these tests need Windows; scripts/wine runs them under wine");
}

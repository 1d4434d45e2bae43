//! The mechanisms that tenure needs from the operating system, and no policy.
//!
//! This is the only crate with `unsafe` or platform conditions. Two rules hold throughout:
//!
//! - A signal needs a [`Process`], which is one's own unreaped child or a pidfd. No function signals a number.
//! - Every descriptor that tenure opens is close-on-exec, so one that is not belongs to the caller.
#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", windows)))]
compile_error!("tenure runs only on Linux and Windows");

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod os;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod os;
#[cfg(unix)]
mod unix;

pub use os::*;
#[cfg(unix)]
pub use unix::*;

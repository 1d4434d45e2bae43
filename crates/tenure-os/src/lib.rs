//! The mechanisms that tenure needs from the operating system, and no policy.
//!
//! This is the only crate with `unsafe` or platform conditions. Two rules hold throughout:
//!
//! - A signal needs a [`Process`], which is one's own unreaped child or is pinned. No function signals a number.
//! - Every descriptor that tenure opens is close-on-exec, so one that is not belongs to the caller.
#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("tenure runs only on Linux, macOS and Windows");

pub mod capabilities;
#[cfg(all(target_os = "linux", not(tracked)))]
#[path = "linux/mod.rs"]
mod os;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod os;
#[cfg(tracked)]
#[path = "macos/mod.rs"]
mod os;
#[cfg(any(tracked, test))]
mod roster;
mod shared;
#[cfg(any(windows, tracked))]
mod unconfined;
#[cfg(unix)]
mod unix;
#[cfg(not(tracked))]
mod untracked;

pub use os::*;
#[cfg(any(windows, tracked))]
pub use unconfined::{Cgroup, fence};
#[cfg(unix)]
pub use unix::*;
#[cfg(not(tracked))]
pub use untracked::{Tracker, has_unique_ids};

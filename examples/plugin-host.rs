//! A plugin host: `plugin-host PLUGIN [ARGUMENT...]`.
//!
//! However the host ends, even by SIGKILL, the plugin, its children and its socket directory go with it. A backend that
//! the plugin has detached, such as a virtual machine, lives on, and nobody waits for it.

use std::process::ExitCode;
use std::{env, fs, io};

use tenure::Workspace;

fn main() -> io::Result<ExitCode> {
    tenure::helper_main();
    let mut arguments = env::args_os().skip(1);
    let plugin = arguments.next().ok_or_else(|| io::Error::other("usage: plugin-host PLUGIN [ARGUMENT...]"))?;

    let workspace = Workspace::new();
    let sockets = env::temp_dir().join(workspace.name());
    fs::create_dir(&sockets)?;
    let report = workspace
        .command(plugin)
        .args(arguments)
        .env("PLUGIN_SOCKETS", &sockets)
        .spare_sessions()
        .on_end(["rm".as_ref(), "-rf".as_ref(), sockets.as_os_str()])
        .status()
        .inspect_err(|_| drop(fs::remove_dir(&sockets)))?;

    for backend in &report.spared {
        println!("left running: {:?} ({})", backend.name, backend.pid);
    }
    Ok(if report.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

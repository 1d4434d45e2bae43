mod background;
mod commands;
mod endings;
mod hosts;
mod parts;
mod scene;
mod win32;

use std::process::ExitCode;
use std::sync::mpsc;

use libtest_mimic::{Arguments, Trial};
use scene::Scene;

type Test = (&'static str, fn(&Scene));

/// Lists a module's tests.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[super::Test] = &[$((stringify!($test), $test)),*];
    };
}
use tests;

pub fn main() -> ExitCode {
    tenure::helper_main();
    parts::play_if_asked();
    let trial = |&(name, test): &Test| {
        Trial::test(name, move || {
            let (_running, done) = mpsc::channel::<()>();
            std::thread::spawn(move || {
                if done.recv_timeout(2 * scene::PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    eprintln!("{name} FAILED: it is over the time limit");
                    std::process::exit(1);
                }
            });
            test(&Scene::new());
            Ok(())
        })
    };
    let tests = [endings::TESTS, commands::TESTS, background::TESTS, hosts::TESTS].concat();
    // One at a time: a handle that a test passes to its child would also reach another test's.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, tests.iter().map(trial).collect()).exit_code()
}

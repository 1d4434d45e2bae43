//! The commands that the tests run. None lives longer than a few minutes.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::time::Duration;

use tenure_os::Caught;

use super::scene::{PATIENCE, TENURE, me, until};
use super::win32;

const CREATE_SUSPENDED: u32 = 0x4;
const DETACHED_PROCESS: u32 = 0x8;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;

fn file(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("SCENE").unwrap()).join(name)
}

fn announce(name: &str) {
    announce_pid(name, std::process::id());
}

fn announce_pid(name: &str, pid: u32) {
    let draft = file(&format!("{name}.draft"));
    std::fs::write(&draft, pid.to_string()).unwrap();
    std::fs::rename(draft, file(name)).unwrap();
}

fn await_file(name: &str) {
    until(name, || file(name).exists().then_some(()));
}

fn stay() {
    std::thread::sleep(3 * PATIENCE);
}

/// With no console and in a group of its own, but with our stdout.
fn detach(words: &[&str], flags: u32) -> std::io::Result<std::process::Child> {
    Command::new(me())
        .arg("--part")
        .args(words)
        .creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP | flags)
        .spawn()
}

/// Leaves a detached grandchild whose parent has exited.
fn abandon(name: &str) {
    detach(&["middle", name], 0).unwrap().wait().unwrap();
    await_file(name);
}

pub fn play_if_asked() {
    let words: Vec<String> = std::env::args().collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        [_, "--part", ref part @ ..] => play(part),
        [_, "--no-optional-locks", "-C", _, ref question @ ..] => git(question),
        _ => return,
    }
    exit(0)
}

#[expect(clippy::zombie_processes, reason = "they are left for tenure to end")]
fn play(part: &[&str]) {
    match *part {
        ["exit", code] => exit(code.parse::<u32>().unwrap() as i32),
        ["arguments", ref words @ ..] => println!("{}", serde_json::json!(words)),
        ["variable", name] => print!("{}", std::env::var(name).unwrap_or_default()),
        ["copy"] => drop(std::io::copy(&mut std::io::stdin(), &mut std::io::stdout())),
        ["bytes", count] => std::io::stdout().write_all(&pattern(count.parse().unwrap())).unwrap(),
        ["mark", name] => announce(name),
        ["sleep", name] => {
            println!("{name} is up");
            announce(name);
            stay();
        }
        ["middle", name] => drop(detach(&["sleep", name], 0).unwrap()),
        ["leave", name] => {
            abandon(name);
            await_file("go");
            exit(7);
        }
        ["tree", name] => {
            abandon(name);
            stay();
        }
        ["polite", name] => {
            let caught = Caught::new(&[]).unwrap();
            announce(name);
            caught.wait();
            exit(3);
        }
        ["stubborn", name] => {
            let _caught = Caught::new(&[]).unwrap();
            announce(name);
            stay();
        }
        ["packaged"] => {
            super::endings::hold_a_packaged_program();
            stay();
        }
        ["escape", name] => match detach(&["sleep", name], CREATE_BREAKAWAY_FROM_JOB) {
            Ok(_) => await_file("go"),
            Err(error) => exit(error.raw_os_error().unwrap()),
        },
        ["tenure", ref words @ ..] => exit(Command::new(TENURE).args(words).status().unwrap().code().unwrap()),
        ["alternate"] => (0..500).for_each(|line| if line % 2 == 0 { println!("{line}") } else { eprintln!("{line}") }),
        ["apart", ref words @ ..] => {
            Command::new(me()).arg("--part").args(words).creation_flags(CREATE_NEW_PROCESS_GROUP).spawn().unwrap();
            stay();
        }
        ["deaf", name] => {
            win32::FreeConsole();
            announce(name);
            stay();
        }
        ["desert", name, ref words @ ..] => {
            let tenure = Command::new(TENURE).args(words).creation_flags(CREATE_SUSPENDED).spawn().unwrap();
            announce_pid(name, tenure.id());
        }
        ["interrupt", name, ref words @ ..] => {
            win32::heed_ctrl_c();
            let (_caught, mut tenure) = (Caught::new(&[]).unwrap(), Command::new(TENURE).args(words).spawn().unwrap());
            await_file(name);
            win32::GenerateConsoleCtrlEvent(0, 0);
            tenure.wait().unwrap();
        }
        ["namesake", name, ref words @ ..] => {
            let mut tenure = Command::new(TENURE).args(words).spawn().unwrap();
            await_file(name);
            win32::claim_group(std::fs::read_to_string(file(name)).unwrap().parse().unwrap());
            announce("namesake");
            tenure.wait().unwrap();
        }
        ["server"] => serve(),
        ["share"] => super::commands::run_cmd_on_a_share(),
        ["library"] => super::hosts::use_the_library(),
        ["host", name] => {
            let _job = tenure::Command::new(me()).args(["--part", "tree", name]).grace(Duration::ZERO).spawn().unwrap();
            stay();
        }
        _ => panic!("no such part: {part:?}"),
    }
}

/// Every byte value, so not text.
pub fn pattern(count: usize) -> Vec<u8> {
    (0..count).map(|at| (at % 257) as u8).collect()
}

fn serve() {
    let listener = TcpListener::bind(format!("127.0.0.1:{}", std::env::var("PORT").unwrap())).unwrap();
    // Wine knows whose a socket is only once its process has used it.
    listener.ttl().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ =
                client.read(&mut [0; 1024]).and_then(|_| client.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
        }
    });
    stay();
}

/// As much of git as `worktree remove --force` asks of it, since wine has none.
fn git(question: &[&str]) {
    let [main, tree] = ["main", "tree"].map(|name| file(name).to_str().unwrap().replace('\\', "/"));
    match *question {
        ["worktree", "list", ..] => {
            for path in [main, tree] {
                println!("worktree {path}\nHEAD {}\ndetached\n", "0".repeat(40));
            }
        }
        ["worktree", "remove", .., path] => std::fs::remove_dir_all(path).unwrap(),
        _ => panic!("git was asked {question:?}"),
    }
}

//! Network checks against listeners of the test's own.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tenure_os::me;
use tenure_os::procfs::{self, Stat};
use tenure_proto::{HttpStatus, Named};
use tenure_service::net::{self, Failure, Verdict};

const PATIENT: Duration = Duration::from_secs(60);

fn us() -> Vec<Stat> {
    vec![procfs::stat(me::pid()).unwrap()]
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn run(check: &str, port: u16, timeout: Duration, candidates: impl FnMut() -> Vec<Stat>) -> Verdict {
    net::check(&check.parse().unwrap(), Some(port), &HttpStatus::default(), timeout, candidates)
}

/// Checks a server that reads one request, and holds the connection open after `answer`.
fn ask(timeout: Duration, answer: impl FnOnce(&mut TcpStream) + Send + 'static) -> Verdict {
    let (listener, port) = listen();
    let accepting = listener.try_clone().unwrap();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = accepting.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        answer(&mut stream);
        stream
    });
    let verdict = run("http://localhost/health", port, timeout, us);
    server.join().unwrap();
    verdict
}

#[test]
fn a_port_passes_only_while_a_candidate_listens() {
    let (listener, port) = listen();
    assert_eq!(run("port", port, PATIENT, us), Verdict::Passed { port: Some(port), status: None });
    drop(listener);
    assert_eq!(run("port", port, PATIENT, us), Verdict::NotListening);
}

#[test]
fn a_stranger_is_named_and_never_contacted() {
    let (listener, port) = listen();
    let holder = us().pop().map(|stat| Named { pid: stat.pid, name: stat.name });
    for check in ["port", "http://127.0.0.1/"] {
        assert_eq!(
            run(check, port, PATIENT, Vec::new),
            Verdict::WrongOwner { port: Some(port), holder: holder.clone() }
        );
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_port_that_changes_hands_before_the_request_is_sent_nothing() {
    let (listener, port) = listen();
    let mut once = Some(us());
    let verdict = run("http://127.0.0.1/", port, PATIENT, || once.take().unwrap_or_default());
    assert!(matches!(verdict, Verdict::WrongOwner { .. }), "{verdict}");
    assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "");
}

#[test]
fn an_answer_is_judged_once_it_is_complete() {
    for (answer, expected) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", "HTTP status 200"),
        ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 Nothing\r\n\r\n", "HTTP status 204"),
        ("HTTP/1.1 302 Found\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", "HTTP status 302"),
        ("HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n", "HTTP status 401"),
        ("SSH-2.0-x\r\n", "bad HTTP answer: invalid HTTP version"),
    ] {
        let verdict = ask(PATIENT, |stream| stream.write_all(answer.as_bytes()).unwrap());
        assert_eq!(verdict.to_string(), expected);
        assert_eq!(matches!(verdict, Verdict::Passed { .. }), expected < "HTTP status 400", "{expected}");
    }
}

#[test]
fn an_answer_that_hangs_or_never_ends_fails() {
    let endless = |start: &'static str| {
        move |stream: &mut TcpStream| {
            let _ = stream.write_all(start.as_bytes());
            while stream.write_all(&[b'a'; 4096]).is_ok() {}
        }
    };
    let brief = Duration::from_millis(200);
    assert_eq!(ask(brief, |_| {}), Verdict::Failed(Failure::Timeout));
    assert_eq!(ask(brief, endless("HTTP/1.1 200 OK\r\n\r\n")), Verdict::Failed(Failure::Timeout));
    let verdict = ask(PATIENT, endless("HTTP/1.1 200 OK\r\nLong: "));
    assert_eq!(verdict.to_string(), "bad HTTP answer: its headers are longer than 64 KiB");
}

//! What the kernel says of processes and sockets. A process chooses its own name, so that part is hostile.
#![no_main]

use tenure_os::ports::Listener;
use tenure_os::procfs::Stat;

const FIELDS: &[u8] = b") S 42 7 9 0 -1 0 0 0 0 0 3 4 0 0 20 0 2 0 555 0 10 18446744073709551615\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(stat) = Stat::parse(bytes) {
        let _ = (stat.cpu(), stat.age(), stat.rss_bytes());
        tenure_fuzz::assert_printable(&stat.name.to_string());
    }

    let named = Stat::parse(&[b"7 (", bytes, FIELDS].concat()).unwrap();
    assert_eq!(named.name.as_bytes(), bytes);
    assert_eq!((named.pid, named.parent, named.session, named.start_ticks, named.mark), (7, 42, 9, 555, None));

    Listener::from_table(&String::from_utf8_lossy(bytes));
    Listener::from_netlink(bytes);
});

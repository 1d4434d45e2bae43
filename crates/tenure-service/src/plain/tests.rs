use super::*;

fn through<'a>(mut filter: PlainText, pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    pieces.into_iter().map(|piece| filter.push(piece)).collect::<String>() + &filter.flush()
}

const CASES: [(&[u8], &str); 16] = [
    (b"a \r\n\tb\r\r\n", "a \n\tb\n"),
    (b"\x1b[1;31mred\x1b[m\x1b[K \x1b]0;title\x07\x1bP1$r\x1b\\\x1b(Btext\x00\x7f", "red text"),
    (b"\r  1%\r 50%\r100%\ndone", "100%\ndone"),
    (b"1%\r2%\r", "2%"),
    (b"a long state\rshort", "short"),
    (b"a long state\rshort\x1b[K\n", "short\n"),
    (b"a long state\r            \rshort\n", "short\n"),
    (b"| working\x1b[2K\x1b[1G/ still\x1b[1G\x1b[0Kdone\n", "done\n"),
    (b"copied 10%\x08\x08\x0899%\n", "copied 99%\n"),
    (b"N\x08NA\x08A_\x08m", "NAm"),
    (b"> old\r\x1b[2Cnew\x1b[3Dk\x1b[40Cfar", "> kew far"),
    (">12345\x1b[5D日本".as_bytes(), ">日本5"),
    (">e\u{301}e\u{301}\x08\x08ab".as_bytes(), ">ab"),
    ("éaé😀é".as_bytes(), "éaé😀é"),
    (b"\xc2\x9b2J\x9d\xff\xc3\n", "\u{fffd}2J\u{fffd}\u{fffd}\u{fffd}\n"),
    (b"\x1b]never ends\nup\x1b[A\rhere", "\nuphere"),
];

#[test]
fn a_line_is_its_last_state_wherever_it_was_cut() {
    for (bytes, plain) in CASES {
        assert_eq!(through(PlainText::default(), bytes.chunks(1)), plain);
        for cut in 0..=bytes.len() {
            assert_eq!(through(PlainText::default(), [&bytes[..cut], &bytes[cut..]]), plain, "cut at {cut}");
        }
    }
}

#[test]
fn plain_lines_are_the_same_after_whatever_came_before() {
    for (before, _) in CASES {
        for lines in ["\na \t\n\n日本\n", "\na\n\u{85}\n", "\na\n\x7f\n"] {
            let bytes = [before, lines.as_bytes(), before].concat();
            assert_eq!(through(PlainText::default(), [&bytes[..]]), through(PlainText::default(), bytes.chunks(1)));
        }
    }
}

#[test]
fn every_state_can_be_had() {
    let bytes: &[u8] = b"\r1%\r2%\r\nbusy\x1b[2K\rat 1\x082\r\x1b[K";
    assert_eq!(through(PlainText::with_every_state(), [bytes]), "1%\n2%\nbusy\nat 1\nat 2\n");
}

#[test]
fn a_flushed_line_is_not_given_twice() {
    let mut filter = PlainText::default();
    let mut step = |bytes: &[u8]| filter.push(bytes) + &filter.flush();
    let steps = [b"Name? ".as_slice(), b"", b"Ada\r", b"\n1%", b"\r2%", b"\r2%\n"].map(&mut step);
    assert_eq!(steps, ["Name? ", "", "Ada", "\n1%", "\n2%", "\n"]);
}

#[test]
fn any_bytes_give_the_same_safe_text_and_little_is_held() {
    let parts: Vec<&[u8]> = b"a|\xc3|\xa9|\xc2|\x9b|\xe6\x97\xa5|\x1b|[|]|9|C|D|G|K|\r|\x08|\t|\x07| "
        .split(|&byte| byte == b'|')
        .collect();
    let mut seed = 1_u64;
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below
    };
    for _ in 0..500 {
        let bytes: Vec<u8> = (0..200).flat_map(|_| parts[random(parts.len())]).copied().collect();
        let whole = through(PlainText::default(), [&bytes[..]]);
        assert_eq!(through(PlainText::default(), bytes.chunks(1 + random(7))), whole, "{}", bytes.escape_ascii());
        assert!(!whole.contains(|character: char| character.is_control() && character != '\t'));
        assert!(whole.chars().count() <= bytes.len());
    }
    let (mut filter, endless) = (PlainText::default(), "é".repeat(100_000));
    let text = filter.push(endless.as_bytes());
    assert!(filter.held_bytes() <= MAX_LINE_BYTES);
    assert_eq!(text + &filter.flush(), endless);
}

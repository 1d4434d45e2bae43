//! Undoing a shell's quoting.

use tenure_proto::Text;

/// The words of a string that is nothing but quoted words. `None` if a shell would do more with it than split it.
pub fn words(string: &[u8]) -> Option<Vec<Text>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut bytes = string.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte == b' ' {
            words.extend(word.take().map(Text::from_bytes));
            continue;
        }
        let word = word.get_or_insert_default();
        match byte {
            b'\'' | b'"' => loop {
                match bytes.next()? {
                    quote if quote == byte => break,
                    b'$' | b'`' | b'\\' if byte == b'"' => return None,
                    quoted => word.push(quoted),
                }
            },
            b'\\' => word.push(bytes.next().filter(|&escaped| escaped != b'\n')?),
            _ if byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-./:=@%+,".contains(&byte) => word.push(byte),
            _ => return None,
        }
    }
    words.extend(word.map(Text::from_bytes));
    Some(words)
}

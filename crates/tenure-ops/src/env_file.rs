//! `.env` files. Their values are often secrets, so no error quotes any of the file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use dotenv::{EnvLoader, EnvSequence, ParseErrorKind};
use tenure_proto::{Code, Context, Error, Result, Spec, Text};

const MAX_BYTES: u64 = 1 << 20;

/// The file's variables, sorted by name. Of two with one name the last counts. Values are literal: `$` is only a character.
pub fn read(path: &Path) -> Result<Vec<(Text, Text)>> {
    let (name, mut bytes) = (Text::from(path), Vec::new());
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .context(Code::BadPath, || format!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::new(Code::BadSpec, format!("{name}: an environment file can be at most 1 MiB")));
    }
    parse(&bytes).map_err(|(line, cause)| Error::new(Code::BadSpec, format!("{name}:{line}: {cause}")))
}

/// Adds what the files set and the caller's environment does not. The spec's own variables win, and so does a later file.
pub(crate) fn apply(paths: &[Text], spec: &mut Spec) -> Result<()> {
    let mut weakest = Vec::new();
    for path in paths {
        if path.is_empty() {
            return Err(Error::usage("--env-file is empty: give the path of a file"));
        }
        for (name, value) in read(path.as_path())? {
            if spec.env_clear || std::env::var_os(&name).is_none() {
                weakest.push(Text::from_bytes([name.as_bytes(), b"=", value.as_bytes()].concat()));
            }
        }
    }
    spec.env.splice(..0, weakest);
    Ok(())
}

/// A line, counted from 1, and what is wrong with it.
type Fault = (usize, &'static str);

fn parse(bytes: &[u8]) -> Result<Vec<(Text, Text)>, Fault> {
    let text = decode(bytes)?;
    // Files that were joined with `cat` have a byte-order mark at each seam, which would become part of a name.
    let text = text.replace("\n\u{feff}", "\n");
    let loader = EnvLoader::with_reader(text.as_bytes()).sequence(EnvSequence::InputOnly).substitution(false);
    let variables = loader.load().map_err(|error| match error {
        dotenv::Error::Parse(error, _) => (error.line(), cause(error.kind())),
        _ => (1, "expected NAME=VALUE"),
    })?;
    let mut variables: Vec<_> = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    variables.sort();
    Ok(variables)
}

/// UTF-8, or the UTF-16 with a byte-order mark that Windows PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                (line, "this line is not UTF-8; save the file as UTF-8")
            });
        }
    };
    let (pairs, rest) = bytes.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
    text.ok().filter(|_| rest.is_empty()).ok_or((1, "the file is damaged UTF-16; save it as UTF-8"))
}

fn cause(kind: &ParseErrorKind) -> &'static str {
    match kind {
        ParseErrorKind::MissingKey => "there is no name before the =",
        ParseErrorKind::InvalidKeyCharacter(_) => "the name holds a control character",
        ParseErrorKind::InvalidValueCharacter(_) => "the value holds a NUL byte",
        ParseErrorKind::UnterminatedQuote(_) => "the quote that opens here is never closed",
        ParseErrorKind::TrailingCharacters => {
            "text follows a closing quote; escape a quote inside a value with \\, or close one on an earlier line"
        }
        _ => "expected NAME=VALUE; a value over several lines needs quotes",
    }
}

//! Expanding `${NAME}` and `$$`. A variable's value is inserted as it is, and is not expanded again.

pub enum Piece<'a> {
    Literal(&'a str),
    Variable(&'a str),
}

pub fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once('$') {
        pieces.push(Piece::Literal(before));
        if let Some(inside) = after.strip_prefix('{') {
            let bad = "`${` must be followed by a variable's name and `}`; write `$$` for a `$`";
            let (name, rest) = inside.split_once('}').filter(|(name, _)| is_name(name)).ok_or(bad)?;
            pieces.push(Piece::Variable(name));
            text = rest;
        } else {
            pieces.push(Piece::Literal("$"));
            text = after.strip_prefix('$').unwrap_or(after);
        }
    }
    pieces.push(Piece::Literal(text));
    Ok(pieces)
}

/// Each `NAME` of a `$NAME`, which is not expanded though it may have been meant to be.
pub fn bare_names(text: &str) -> impl Iterator<Item = &str> {
    let after_dollars = text.split("$$").flat_map(|part| part.split('$').skip(1));
    after_dollars.filter_map(|after| after.split(|next: char| !next.is_ascii_alphanumeric() && next != '_').next())
}

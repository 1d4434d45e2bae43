//! What an expression means: `.` and classes take whole characters, while `\w`, `\d`, `\s`, `\b` and `(?i)` know only
//! ASCII.
//!
//! No setting of regex-syntax's own translator gives that, and it would need Unicode's tables in the binary.

use regex_syntax::ast::{
    self, AssertionKind, Ast, ClassAsciiKind, ClassPerlKind, ClassSet, ClassSetItem, Flag, RepetitionKind,
    RepetitionRange,
};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Dot, Hir, HirKind, Look, Repetition};

/// With repetitions written out, an expression may have about 32,000 characters, or 18,000 dots.
const MAX_SIZE: usize = 1 << 20;
const STEP_SIZE: usize = 32;
const RANGE_SIZE: usize = 8;
const NO_UNICODE: &str = "Unicode character classes are not supported";

/// An expression that matches from the start of a text, if `text` matches anywhere in it.
pub fn parse(text: &str) -> Result<Hir, String> {
    let tree = ast::parse::Parser::new().parse(text).map_err(|error| error.kind().to_string())?;
    let mut flags = Flags { ignores_case: false, dot_takes_newline: false, is_by_line: true, knows_crlf: true };
    let meaning = flags.translate(&tree)?;
    if size(&meaning) > MAX_SIZE {
        return Err("it exceeds the size limit once its repetitions are written out".to_owned());
    }
    // By characters, so that an empty match is never found in the middle of one.
    Ok(Hir::concat(vec![repeat(Hir::dot(Dot::AnyChar), 0, None), meaning]))
}

fn size(part: &Hir) -> usize {
    match part.kind() {
        HirKind::Empty | HirKind::Look(_) => STEP_SIZE,
        HirKind::Literal(literal) => STEP_SIZE * String::from_utf8_lossy(&literal.0).chars().count(),
        HirKind::Class(Class::Unicode(class)) => STEP_SIZE + RANGE_SIZE * class.ranges().len(),
        HirKind::Class(Class::Bytes(_)) => STEP_SIZE,
        HirKind::Repetition(many) => size(&many.sub).saturating_mul(many.max.unwrap_or(many.min).max(1) as usize),
        HirKind::Capture(group) => size(&group.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(size).fold(0, usize::saturating_add),
    }
}

/// Only whether there is a match is ever asked, so greed makes no difference.
fn repeat(part: Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(Repetition { min, max, greedy: false, sub: Box::new(part) })
}

#[derive(Clone, Copy)]
struct Flags {
    ignores_case: bool,
    dot_takes_newline: bool,
    is_by_line: bool,
    knows_crlf: bool,
}

impl Flags {
    fn set(&mut self, written: &ast::Flags) {
        for (flag, value) in [
            (Flag::CaseInsensitive, &mut self.ignores_case),
            (Flag::DotMatchesNewLine, &mut self.dot_takes_newline),
            (Flag::MultiLine, &mut self.is_by_line),
            (Flag::CRLF, &mut self.knows_crlf),
        ] {
            *value = written.flag_state(flag).unwrap_or(*value);
        }
    }

    fn translate(&mut self, tree: &Ast) -> Result<Hir, &'static str> {
        let mut each = |parts: &[Ast]| parts.iter().map(|part| self.translate(part)).collect::<Result<Vec<_>, _>>();
        Ok(match tree {
            Ast::Concat(all) => Hir::concat(each(&all.asts)?),
            Ast::Alternation(any) => Hir::alternation(each(&any.asts)?),
            Ast::Empty(_) => Hir::empty(),
            Ast::Flags(written) => {
                self.set(&written.flags);
                Hir::empty()
            }
            Ast::Group(group) => {
                let mut inner = *self;
                if let Some(written) = group.flags() {
                    inner.set(written);
                }
                inner.translate(&group.ast)?
            }
            Ast::Repetition(many) => {
                let (min, max) = match many.op.kind {
                    RepetitionKind::ZeroOrOne => (0, Some(1)),
                    RepetitionKind::ZeroOrMore => (0, None),
                    RepetitionKind::OneOrMore => (1, None),
                    RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
                    RepetitionKind::Range(RepetitionRange::AtLeast(min)) => (min, None),
                    RepetitionKind::Range(RepetitionRange::Bounded(min, max)) => (min, Some(max)),
                };
                repeat(self.translate(&many.ast)?, min, max)
            }
            Ast::Assertion(assertion) => Hir::look(self.look(&assertion.kind)),
            Ast::Dot(_) if self.dot_takes_newline => Hir::dot(Dot::AnyChar),
            Ast::Dot(_) => Hir::dot(if self.knows_crlf { Dot::AnyCharExceptCRLF } else { Dot::AnyCharExceptLF }),
            Ast::Literal(literal) => self.class(range(literal.c, literal.c), false),
            Ast::ClassPerl(class) => self.class(perl(class), false),
            Ast::ClassBracketed(class) => match &class.kind {
                ClassSet::Item(item) => self.class(listed(item)?, class.negated),
                ClassSet::BinaryOp(_) => return Err("&&, -- and ~~ in a character class are not supported"),
            },
            Ast::ClassUnicode(_) => return Err(NO_UNICODE),
        })
    }

    fn look(self, kind: &AssertionKind) -> Look {
        match kind {
            AssertionKind::StartLine if self.is_by_line && self.knows_crlf => Look::StartCRLF,
            AssertionKind::StartLine if self.is_by_line => Look::StartLF,
            AssertionKind::StartLine | AssertionKind::StartText => Look::Start,
            AssertionKind::EndLine if self.is_by_line && self.knows_crlf => Look::EndCRLF,
            AssertionKind::EndLine if self.is_by_line => Look::EndLF,
            AssertionKind::EndLine | AssertionKind::EndText => Look::End,
            AssertionKind::WordBoundary => Look::WordAscii,
            AssertionKind::NotWordBoundary => Look::WordAsciiNegate,
            AssertionKind::WordBoundaryStart | AssertionKind::WordBoundaryStartAngle => Look::WordStartAscii,
            AssertionKind::WordBoundaryEnd | AssertionKind::WordBoundaryEndAngle => Look::WordEndAscii,
            AssertionKind::WordBoundaryStartHalf => Look::WordStartHalfAscii,
            AssertionKind::WordBoundaryEndHalf => Look::WordEndHalfAscii,
        }
    }

    fn class(self, mut class: ClassUnicode, is_negated: bool) -> Hir {
        if self.ignores_case {
            let mut letters = ascii(&ClassAsciiKind::Alpha, false);
            letters.intersect(&class);
            let other = |letter: char| char::from(letter as u8 ^ 0x20);
            let others = letters.iter().map(|run| ClassUnicodeRange::new(other(run.start()), other(run.end())));
            class.union(&ClassUnicode::new(others));
        }
        if is_negated {
            class.negate();
        }
        Hir::class(Class::Unicode(class))
    }
}

fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

fn listed(item: &ClassSetItem) -> Result<ClassUnicode, &'static str> {
    Ok(match item {
        ClassSetItem::Empty(_) => ClassUnicode::empty(),
        ClassSetItem::Literal(literal) => range(literal.c, literal.c),
        ClassSetItem::Range(between) => range(between.start.c, between.end.c),
        ClassSetItem::Ascii(class) => ascii(&class.kind, class.negated),
        ClassSetItem::Perl(class) => perl(class),
        ClassSetItem::Union(union) => {
            let classes = union.items.iter().map(listed).collect::<Result<Vec<_>, _>>()?;
            ClassUnicode::new(classes.iter().flat_map(ClassUnicode::ranges).copied())
        }
        ClassSetItem::Unicode(_) => return Err(NO_UNICODE),
        ClassSetItem::Bracketed(_) => return Err("nested character classes are not supported"),
    })
}

fn perl(class: &ast::ClassPerl) -> ClassUnicode {
    let kind = match class.kind {
        ClassPerlKind::Digit => ClassAsciiKind::Digit,
        ClassPerlKind::Space => ClassAsciiKind::Space,
        ClassPerlKind::Word => ClassAsciiKind::Word,
    };
    ascii(&kind, class.negated)
}

fn ascii(kind: &ClassAsciiKind, is_negated: bool) -> ClassUnicode {
    let has = |one: &char| match kind {
        ClassAsciiKind::Alnum => one.is_ascii_alphanumeric(),
        ClassAsciiKind::Alpha => one.is_ascii_alphabetic(),
        ClassAsciiKind::Ascii => true,
        ClassAsciiKind::Blank => matches!(one, '\t' | ' '),
        ClassAsciiKind::Cntrl => one.is_ascii_control(),
        ClassAsciiKind::Digit => one.is_ascii_digit(),
        ClassAsciiKind::Graph => one.is_ascii_graphic(),
        ClassAsciiKind::Lower => one.is_ascii_lowercase(),
        ClassAsciiKind::Print => !one.is_ascii_control(),
        ClassAsciiKind::Punct => one.is_ascii_punctuation(),
        ClassAsciiKind::Space => matches!(one, '\t'..='\r' | ' '),
        ClassAsciiKind::Upper => one.is_ascii_uppercase(),
        ClassAsciiKind::Word => one.is_ascii_alphanumeric() || *one == '_',
        ClassAsciiKind::Xdigit => one.is_ascii_hexdigit(),
    };
    let mut class = ClassUnicode::new(('\0'..='\x7f').filter(has).map(|one| ClassUnicodeRange::new(one, one)));
    if is_negated {
        class.negate();
    }
    class
}

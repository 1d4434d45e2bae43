//! The first release used regex-lite, so these tests take that as the definition of what an expression means.

use super::*;

fn released(text: &str) -> Option<regex_lite::Regex> {
    regex_lite::RegexBuilder::new(text).multi_line(true).crlf(true).size_limit(1 << 20).build().ok()
}

/// Seeded choices.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn join(&mut self, pieces: &[&str], most: usize) -> String {
        (0..=self.below(most)).map(|_| pieces[self.below(pieces.len())]).collect()
    }
}

#[test]
fn random_expressions_mean_what_they_did_however_the_text_is_cut() {
    let pieces = r"a b K é É ſ _ 1 - . . ^ $ | * + ? *? {2} {0,2} {1,} ( (?: (?P<n> ) ) [ [^ ] ] } & ~ # , : \w \W \d \D \s \S
        \b \B \< \> \b{start-half} \b{end-half} \A \z \n \r \x4b \u{e9} \. \- \/ \] [a-k] [^a] [\w-] [^\W] [à-ÿ] []a] [[:alpha:]]
        [[:^lower:]] [[:punct:][:space:]] [[:print:]] (?i)a (?i)[^k] (?i: (?-i: (?s: (?-m: (?-R: (?U: (?-u: (?x:";
    let pieces: Vec<&str> = pieces.split_whitespace().chain([" "]).collect();
    let letters =
        ["a", "A", "b", "k", "K", "\u{212a}", "é", "É", "ſ", "٣", "1", "_", "-", "]", " ", "\x0b", "\n", "\r", "😀"];
    let (mut dice, mut compared, mut matched) = (Dice(14), 0, 0);
    for _ in 0..std::env::var("PATTERN_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap()) {
        let text = dice.join(&pieces, 6);
        let Some(old) = released(&text) else { continue };
        let new: Pattern = text.parse().unwrap_or_else(|why| panic!("{text:?}: {why}"));
        for _ in 0..8 {
            let sample = dice.join(&letters, 6);
            let mut matcher = new.matcher();
            for (at, letter) in sample.char_indices() {
                let end = at + letter.len_utf8();
                let mut rest = &sample.as_bytes()[at..end];
                while !rest.is_empty() {
                    rest = &rest[matcher.feed(rest, &mut 1)..];
                }
                assert_eq!(
                    matcher.matches_if_ended(),
                    old.is_match(&sample[..end]),
                    "{text:?} in {:?}",
                    &sample[..end]
                );
            }
            compared += 1;
            matched += usize::from(new.is_match(&sample));
        }
    }
    assert!(matched > compared / 20 && compared > 3000, "{matched} of {compared}");
}

#[test]
fn the_largest_expressions_are_still_taken_and_larger_ones_are_refused() {
    for text in ["a{32000}", ".{18000}", "(?:é{100}){300}", r"\w{16000}"] {
        assert!(released(text).is_some() && text.parse::<Pattern>().is_ok(), "{text}");
    }
    for text in ["a{33000}", "(a{1000}){1000}", "((a{4000000000}){4000000000}){4000000000}"] {
        assert!(text.parse::<Pattern>().unwrap_err().contains("size limit"), "{text}");
    }
    assert!(r"\p{Greek}".parse::<Pattern>().unwrap_err().contains("Unicode character classes"));
}

#[test]
fn a_long_repetition_costs_no_more_in_a_longer_text() {
    let (mut matcher, mut work) = (".{300}done".parse::<Pattern>().unwrap().matcher(), usize::MAX);
    let text = "abcd".repeat(1000);
    matcher.feed(text.as_bytes(), &mut work);
    assert_eq!(matcher.feed(text.repeat(50).as_bytes(), &mut 0), 50 * text.len());
    assert!(!matcher.matches_if_ended());
    matcher.feed(b"done", &mut work);
    assert!(matcher.matches_if_ended());
}

#[test]
fn a_match_is_not_lost_when_states_are_forgotten() {
    let text = "a[ab]{20}c$";
    let mut matcher = Pattern { text: text.into(), automaton: Arc::new(compile(text, 0).unwrap()) }.matcher();
    let (mut dice, mut work) = (Dice(15), usize::MAX);
    let noise: String = (0..3000).map(|_| dice.join(&["a", "b"], 1)).collect();
    for byte in format!("{noise}a{}", &noise[..20]).bytes() {
        matcher.feed(&[byte], &mut work);
        assert!(!matcher.matches_if_ended());
    }
    matcher.feed(b"c", &mut work);
    assert!(matcher.matches_if_ended() && matcher.cache.clear_count() > 10);
}

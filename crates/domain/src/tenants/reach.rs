//! Which of a tenant's queues, or topics, a key may touch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::values::checked_text;

checked_text!(
    /// A name, or a glob in which `*` is any characters and `?` is one. Letter case counts.
    #[schema(pattern = "^([A-Za-z0-9_.*?-]{1,80}|[A-Za-z0-9_.?-]{81,256})$", examples("orders-*"))]
    NameGlob,
    "must be 1 to 80 characters from A-Z, a-z, 0-9, '-', '_', '.', '*' and '?', or up to 256 with no '*'",
    |text| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.*?".contains(&byte);
        // Matching a star takes time that grows with both lengths.
        let longest = if text.contains('*') { 80 } else { 256 };
        (1..=longest).contains(&text.len()) && text.bytes().all(allowed)
    }
);

impl NameGlob {
    /// Whether it matches a name; or, given another glob, surely matches all that that one does.
    fn covers(&self, text: &str) -> bool {
        let (glob, text) = (self.as_str().as_bytes(), text.as_bytes());
        // Only the last `*` ever needs to take more.
        let (mut in_glob, mut in_text, mut last_star) = (0, 0, None);
        while let Some(byte) = text.get(in_text) {
            match (glob.get(in_glob), &mut last_star) {
                (Some(b'*'), _) => {
                    (in_glob, last_star) = (in_glob + 1, Some((in_glob + 1, in_text)))
                }
                (Some(next), _) if next == byte || (*next == b'?' && *byte != b'*') => {
                    (in_glob, in_text) = (in_glob + 1, in_text + 1);
                }
                (_, Some((after_star, taken_to))) => {
                    *taken_to += 1;
                    (in_glob, in_text) = (*after_star, *taken_to);
                }
                (_, None) => return false,
            }
        }
        glob[in_glob..].iter().all(|byte| *byte == b'*')
    }
}

/// By default, everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach(Option<Arc<[NameGlob]>>);

impl Reach {
    pub fn only(globs: Vec<NameGlob>) -> Self {
        Self(Some(globs.into()))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_none()
    }

    pub fn includes(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.covers(name)))
    }

    /// It errs only toward no: each of the other's globs must lie within one of these.
    pub fn includes_all_of(&self, other: &Self) -> bool {
        match &other.0 {
            None => self.includes("*"),
            Some(globs) => globs.iter().all(|glob| self.includes(glob.as_str())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(letters: &[char], longest: usize) -> Vec<String> {
        let mut words = Vec::from_iter(letters.iter().map(char::to_string));
        for at in 0.. {
            if words[at].len() == longest {
                break;
            }
            let longer =
                Vec::from_iter(letters.iter().map(|letter| format!("{}{letter}", words[at])));
            words.extend(longer);
        }
        words
    }

    fn by_definition(glob: &[u8], name: &[u8]) -> bool {
        match glob.split_first() {
            None => name.is_empty(),
            Some((b'*', rest)) => (0..=name.len()).any(|at| by_definition(rest, &name[at..])),
            Some((first, rest)) => name.split_first().is_some_and(|(byte, name)| {
                (first == byte || *first == b'?') && by_definition(rest, name)
            }),
        }
    }

    #[test]
    fn a_glob_matches_by_definition_and_never_covers_one_that_matches_more() {
        let (globs, names) = (words(&['a', 'b', '*', '?'], 4), words(&['a', 'b'], 5));
        let matches_of = |text: &String| {
            let glob: NameGlob = text.parse().unwrap();
            let matches = Vec::from_iter(names.iter().map(|name| glob.covers(name)));
            let expected = names.iter().map(|name| by_definition(text.as_bytes(), name.as_bytes()));
            assert!(expected.eq(matches.iter().copied()), "{text}");
            (glob, matches)
        };
        let globs = Vec::from_iter(globs.iter().map(matches_of));
        for (wide, its_names) in &globs {
            assert!(wide.covers(wide.as_str()));
            for (narrow, names) in globs.iter().filter(|(other, _)| wide.covers(other.as_str())) {
                assert!(its_names.iter().zip(names).all(|(a, b)| a >= b), "{wide} over {narrow}");
            }
        }
    }
}

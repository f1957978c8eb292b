//! Signed tokens: receipts, lock leases, and a room's places, passes, tickets and links.
//!
//! A token carries its claims, and a signature over them and a context, such as a tenant and a queue.
//! The context is not in the token, so a token is good only where it was given out.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{Secret, Signer};

const TAG_BYTES: usize = 16;

/// Tokens outlive an upgrade, so neither layout may change.
#[derive(Debug, Clone, Copy)]
pub enum Layout {
    /// The letter, which keeps a command line from taking the token for an option, then the claims
    /// and the tag. The claims are signed ahead of the context, so they must have a fixed length.
    Lettered(char),
    /// The tag, then claims of any length. They are signed after the context, which must mark its
    /// own end.
    TagFirst,
}

pub struct Sealer {
    signer: Signer,
    layout: Layout,
}

impl Sealer {
    pub fn new(secret: &Secret, purpose: &'static str, layout: Layout) -> Self {
        Self { signer: secret.signer(purpose), layout }
    }

    pub fn seal(&self, claims: &[u8], context: &[&[u8]]) -> String {
        let tag = &self.signer.sign(self.signed_parts(claims, context))[..TAG_BYTES];
        let mut token = String::with_capacity(2 * (claims.len() + TAG_BYTES));
        let parts = match self.layout {
            Layout::Lettered(letter) => {
                token.push(letter);
                [claims, tag]
            }
            Layout::TagFirst => [tag, claims],
        };
        BASE64_URL_SAFE_NO_PAD.encode_string(parts.concat(), &mut token);
        token
    }

    /// The claims of a token that is genuine.
    pub fn open(&self, token: &str, context: &[&[u8]]) -> Option<Vec<u8>> {
        let text = match self.layout {
            Layout::Lettered(letter) => token.trim().strip_prefix(letter)?,
            Layout::TagFirst => token,
        };
        let mut claims = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let length = claims.len().checked_sub(TAG_BYTES)?;
        if let Layout::TagFirst = self.layout {
            claims.rotate_left(TAG_BYTES);
        }
        let tag: [u8; TAG_BYTES] = *claims.last_chunk()?;
        claims.truncate(length);
        self.signer.verify(self.signed_parts(&claims, context), &tag).then_some(claims)
    }

    fn signed_parts<'a>(
        &self,
        claims: &'a [u8],
        context: &'a [&'a [u8]],
    ) -> impl Iterator<Item = &'a [u8]> {
        let (before, after): (&[u8], &[u8]) = match self.layout {
            Layout::Lettered(_) => (claims, b""),
            Layout::TagFirst => (b"", claims),
        };
        [before].into_iter().chain(context.iter().copied()).chain([after])
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn a_token_opens_only_unchanged_and_for_its_own_purpose_and_context() {
        let (mut random, secret) = (StdRng::seed_from_u64(1), Secret::new("a secret"));
        for layout in [Layout::Lettered('r'), Layout::TagFirst].repeat(50) {
            let [sealer, other] =
                ["one", "other"].map(|purpose| Sealer::new(&secret, purpose, layout));
            let claims: Vec<u8> =
                (0..random.random_range(0..60)).map(|_| random.random()).collect();
            let token = sealer.seal(&claims, &[b"here"]);
            assert_eq!(sealer.open(&token, &[b"here"]), Some(claims));
            assert_eq!(sealer.open(&token, &[b"there"]), None);
            assert_eq!(other.open(&token, &[b"here"]), None);
            for at in 0..token.len() {
                let letter = if &token[at..=at] == "A" { "B" } else { "A" };
                let changed = [&token[..at], letter, &token[at + 1..]].concat();
                assert_eq!(sealer.open(&changed, &[b"here"]), None);
                assert_eq!(sealer.open(&token[..at], &[b"here"]), None);
            }
        }
    }
}

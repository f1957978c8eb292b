//! Encrypted bytes: a mark, a salt, a counter, then the ciphertext and tag of AES-256-GCM.
//!
//! Random nonces would wear a key out after 2^32 messages, which is hours at full speed. So each call
//! derives a key of its own from a random salt, and counts its nonces from zero.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use bytes::{BufMut, BytesMut};
use usher_domain::{Error, Result};

use crate::Signer;

/// No record begins with this, since its extras are shorter than 16 MiB; nor does any UTF-8.
const MARK: u8 = 0xff;
const TAG_BYTES: usize = 16;
const HEADER_BYTES: usize = 1 + size_of::<Salt>() + size_of::<u32>();
pub const EXTRA_BYTES: usize = HEADER_BYTES + TAG_BYTES;

type Salt = [u8; 16];

pub fn is_encrypted(bytes: &[u8]) -> bool {
    bytes.first() == Some(&MARK)
}

#[derive(Clone)]
pub struct Cipher(Signer);

impl Cipher {
    pub fn new(key: Signer) -> Self {
        Self(key)
    }

    pub fn encryptor(&self) -> Result<Encryptor> {
        let salt = rand::random();
        Ok(Encryptor { key: self.key_for(&salt).ok_or_else(failed)?, salt, count: 0 })
    }

    /// Stands for a text, which cannot be guessed from it without the key.
    pub fn digest(&self, text: &str) -> [u8; 32] {
        self.0.sign([b"digest ", text.as_bytes()])
    }

    fn key_for(&self, salt: &Salt) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, &self.0.sign([b"key ", &salt[..]])).ok().map(LessSafeKey::new)
    }
}

fn failed() -> Error {
    Error::internal("cannot encrypt")
}

fn nonce(count: [u8; 4]) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[..count.len()].copy_from_slice(&count);
    Nonce::assume_unique_for_key(bytes)
}

pub struct Encryptor {
    key: LessSafeKey,
    salt: Salt,
    count: u32,
}

impl Encryptor {
    /// Appends to `output`, encrypted, whatever `write` appends.
    pub fn encrypt_with(
        &mut self,
        output: &mut BytesMut,
        write: impl FnOnce(&mut BytesMut),
    ) -> Result<()> {
        let count = self.count.to_be_bytes();
        self.count = self.count.checked_add(1).ok_or_else(failed)?;
        output.put_u8(MARK);
        output.put_slice(&self.salt);
        output.put_slice(&count);
        let start = output.len();
        write(output);
        let tag =
            self.key.seal_in_place_separate_tag(nonce(count), Aad::empty(), &mut output[start..]);
        output.put_slice(tag.map_err(|_| failed())?.as_ref());
        Ok(())
    }

    /// What is empty, or encrypted already, stays as it is.
    pub fn encrypt(&mut self, bytes: &[u8]) -> Result<BytesMut> {
        if bytes.is_empty() || is_encrypted(bytes) {
            return Ok(bytes.into());
        }
        let mut output = BytesMut::with_capacity(bytes.len() + EXTRA_BYTES);
        self.encrypt_with(&mut output, |output| output.put_slice(bytes)).map(|()| output)
    }
}

/// The default has no key, and so reads only what is not encrypted.
#[derive(Default)]
pub struct Decryptor {
    cipher: Option<Cipher>,
    /// Neighbours were mostly sent together.
    last: Option<(Salt, LessSafeKey)>,
    plain: Vec<u8>,
}

impl Decryptor {
    pub fn new(cipher: Option<Cipher>) -> Self {
        Self { cipher, ..Self::default() }
    }

    /// What is not encrypted comes back as it is. `None` if it was changed, or is under another key.
    pub fn decrypt<'a>(&'a mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let Some(rest) = bytes.strip_prefix(&[MARK]) else { return Some(bytes) };
        let (salt, rest) = rest.split_first_chunk()?;
        let (count, sealed) = rest.split_first_chunk()?;
        let key = match &mut self.last {
            Some((last, key)) if last == salt => key,
            other => &other.insert((*salt, self.cipher.as_ref()?.key_for(salt)?)).1,
        };
        sealed.clone_into(&mut self.plain);
        key.open_in_place(nonce(*count), Aad::empty(), &mut self.plain).ok().map(|plain| &*plain)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn only_the_key_opens_it_only_unchanged_and_no_nonce_is_used_twice() {
        let [cipher, other] = [b"one", b"two"].map(|key| Cipher::new(Signer::new(key)));
        let (mut random, mut headers) = (StdRng::seed_from_u64(1), HashSet::new());
        let (mut encryptor, mut decryptor) =
            (cipher.encryptor().unwrap(), Decryptor::new(Some(cipher.clone())));
        for length in 8..100 {
            if random.random_bool(0.3) {
                encryptor = cipher.encryptor().unwrap();
            }
            let plain: Vec<u8> = (0..length).map(|_| random.random_range(0..MARK)).collect();
            let sealed = encryptor.encrypt(&plain).unwrap();
            assert_eq!(sealed.len(), length + EXTRA_BYTES);
            assert!(headers.insert(sealed[..HEADER_BYTES].to_vec()));
            assert!(!sealed.windows(8).any(|part| *part == plain[..8]));
            assert_eq!(encryptor.encrypt(&sealed).unwrap(), sealed);
            assert_eq!(decryptor.decrypt(&sealed).unwrap(), plain);
            assert_eq!(Decryptor::new(Some(other.clone())).decrypt(&sealed), None);
            assert_eq!(Decryptor::default().decrypt(&sealed), None);
            for at in 1..sealed.len() {
                let mut changed = sealed.clone();
                changed[at] ^= 1 << random.random_range(0..8);
                assert_eq!(decryptor.decrypt(&changed), None);
                assert_eq!(decryptor.decrypt(&sealed[..at]), None);
            }
        }
    }
}

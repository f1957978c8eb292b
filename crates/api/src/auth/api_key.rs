//! The text of an API key, `sk-<key id>-<256 random bits in hex>`, and the hash that is stored.

use argon2::{
    Algorithm, Argon2, Params, Version,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use usher_domain::{Error, Result, tenants::KeyId};

const ID_PREFIX: &str = "USHR";
const ID_ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

/// The secret is random, so no amount of guessing finds it and light parameters suffice.
const MEMORY_KIB: u32 = 512;
const PASSES: u32 = 1;

#[derive(Clone)]
pub struct ApiKey {
    pub id: KeyId,
    pub secret: [u8; 32],
}

impl ApiKey {
    pub fn generate() -> Result<Self> {
        let letters = rand::random::<[u8; 16]>().map(|n| ID_ALPHABET[usize::from(n % 32)] as char);
        let id = ID_PREFIX.chars().chain(letters).collect::<String>().parse()?;
        Ok(Self { id, secret: rand::random() })
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let (id, digits) = str::from_utf8(text).ok()?.strip_prefix("sk-")?.split_once('-')?;
        Some(Self { id: id.parse().ok()?, secret: from_64_hex_digits(digits)? })
    }

    pub fn reveal(&self) -> String {
        format!("sk-{}-{}", self.id, hex::encode(self.secret))
    }

    pub fn hash(&self) -> Result<String> {
        let failed = |error: &dyn std::error::Error| Error::internal(format!("argon2: {error}"));
        let params = Params::new(MEMORY_KIB, PASSES, 1, None).map_err(|error| failed(&error))?;
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
        Ok(argon2.hash_password(&self.secret).map_err(|error| failed(&error))?.to_string())
    }

    pub fn matches(&self, hash: &str) -> bool {
        PasswordHash::new(hash)
            .is_ok_and(|hash| Argon2::default().verify_password(&self.secret, &hash).is_ok())
    }
}

/// The decoder alone would also take `0x` before them.
pub fn from_64_hex_digits(digits: &str) -> Option<[u8; 32]> {
    hex::decode_to_array(digits).ok().filter(|_| digits.len() == 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_matches_only_its_own_argon2id_hash() {
        let key = ApiKey::generate().unwrap();
        let hash = key.hash().unwrap();
        assert!(hash.starts_with("$argon2id$"));
        assert!(ApiKey::parse(key.reveal().as_bytes()).unwrap().matches(&hash));
        assert!(!ApiKey::generate().unwrap().matches(&hash));
    }

    #[test]
    fn a_key_has_no_spelling_with_a_radix() {
        let text = ApiKey::generate().unwrap().reveal();
        let (start, digits) = text.rsplit_once('-').unwrap();
        assert!(ApiKey::parse(format!("{start}-0x{digits}").as_bytes()).is_none());
    }
}

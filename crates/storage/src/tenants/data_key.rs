//! A tenant's data key: random, made when it first encrypts something, and stored only encrypted under a
//! key that is derived from `USHER_SECRET`.

use bytes::Bytes;
use usher_domain::{Error, ErrorKind, Result};

use super::Remembered;
use crate::{
    Secret, Signer, TenantStore,
    chunks::Found,
    format::{
        cipher::{Cipher, Decryptor, is_encrypted},
        envelope::Envelope,
    },
    keys,
    redis::{
        connection::Patience,
        reply::{Reply, binary},
        script::script,
    },
};

/// Encrypts and decrypts data keys under one secret.
pub struct KeyWrapper {
    cipher: Cipher,
    pub fingerprint: String,
}

impl KeyWrapper {
    pub fn new(secret: &Secret) -> Self {
        Self { cipher: Cipher::new(secret.signer("data keys")), fingerprint: secret.fingerprint() }
    }

    pub fn wrap(&self, key: &[u8]) -> Result<Bytes> {
        let mut wrapped = Default::default();
        self.cipher.encryptor()?.encrypt_with(&mut wrapped, |output| output.extend(key))?;
        Ok(wrapped.freeze())
    }

    pub fn unwrap(&self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let mut decryptor = Decryptor::new(Some(self.cipher.clone()));
        decryptor.decrypt(wrapped).filter(|_| is_encrypted(wrapped)).map(Into::into)
    }
}

#[derive(Clone)]
pub struct DataKey {
    cipher: Cipher,
    wrapped: Bytes,
}

fn secret_was_replaced() -> Error {
    ErrorKind::Unavailable.because("the tenant's data key is not under this server's USHER_SECRET")
}

impl TenantStore {
    async fn cipher(&self) -> Result<Cipher> {
        let last = self.meter().data_key.lock().clone();
        if let Some(last) = last.as_ref().filter(|last| last.is_fresh()) {
            return Ok(last.value.cipher.clone());
        }
        let known = last.as_ref().map(|last| last.value.clone());
        let read = |patience| self.find_or_make_data_key(known, patience);
        let key = Box::pin(Remembered::refresh(&self.store, last, read))
            .await?
            .ok_or_else(|| self.not_found())?;
        Ok(self.meter().data_key.lock().insert(key).value.cipher.clone())
    }

    async fn find_or_make_data_key(
        &self,
        known: Option<DataKey>,
        patience: Patience,
    ) -> Result<Option<DataKey>> {
        let (redis, wrapper) = (self.store.redis(), &self.store.0.key_wrapper);
        let offered = match known {
            None => wrapper.wrap(&rand::random::<[u8; 32]>())?,
            Some(known) => {
                let words = vec![keys::DATA_KEYS.into(), self.id.as_str().into()];
                if redis.call_with("HGET", words, patience).await?.0.as_bytes()
                    == Some(&known.wrapped)
                {
                    return Ok(Some(known));
                }
                // If a store that promises no durability has lost the key, it gets the same one again.
                known.wrapped
            }
        };
        let args =
            vec![self.id.as_str().into(), binary(&offered), wrapper.fingerprint.as_str().into()];
        let reply =
            redis.run(script!("lua/offer_data_key.lua"), keys::tenant(&self.id), args).await?;
        reply.present().map(|stored| self.read_data_key(stored)).transpose()
    }

    /// It makes the key if need be.
    pub(crate) async fn cipher_if(&self, is_needed: bool) -> Result<Option<Cipher>> {
        Ok(if is_needed { Some(self.cipher().await?) } else { None })
    }

    fn read_data_key(&self, stored: Reply) -> Result<DataKey> {
        let wrapped = stored.bytes()?;
        let key = self.store.0.key_wrapper.unwrap(&wrapped).ok_or_else(secret_was_replaced)?;
        Ok(DataKey { cipher: Cipher::new(Signer::new(&key)), wrapped })
    }

    /// For the records of some messages, and the reasons in their envelopes.
    pub(crate) async fn decryptor_for(
        &self,
        records: &[Found],
        envelopes: &[Envelope],
    ) -> Result<Decryptor> {
        let is_needed = records.iter().flatten().any(|record| is_encrypted(record))
            || envelopes.iter().any(Envelope::has_encrypted_reason);
        self.decryptor(is_needed).await
    }

    /// It reads the key only if `is_needed`. Without one, whatever is encrypted reads as damaged.
    pub(crate) async fn decryptor(&self, is_needed: bool) -> Result<Decryptor> {
        Ok(Decryptor::new(self.cipher_if(is_needed && self.has_data_key().await?).await?))
    }

    /// It may take a second to learn that of another server's key, but it asks the store nothing more.
    pub(crate) async fn is_known_to_encrypt(&self) -> Result<bool> {
        let meter = self.meter();
        let has_key = meter.data_key.lock().is_some();
        Ok(has_key || self.remembered_profile(&meter).await?.encrypts)
    }

    async fn has_data_key(&self) -> Result<bool> {
        if self.meter().data_key.lock().is_some() {
            return Ok(true);
        }
        Box::pin(self.store.redis().call("HEXISTS", &[keys::DATA_KEYS, self.id.as_str()]))
            .await?
            .flag()
    }
}

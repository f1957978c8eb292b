//! The bytes that are stored, one codec in each file. A change here is a change of storage format.

pub mod bookkeeping;
pub mod chunk;
pub mod cipher;
pub mod envelope;
pub mod layout;
pub mod page;
pub mod record;
pub mod settings;
pub mod spill;

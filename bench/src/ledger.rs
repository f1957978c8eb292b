//! Makes message bodies, and checks that each comes back once and unchanged.

use std::{cell::RefCell, fmt};

use anyhow::{Result, bail};
use rand::distr::{Alphanumeric, SampleString};

pub const SERIAL_DIGITS: usize = 12;

pub struct Ledger {
    filler: String,
    /// By serial number, whether the message is still to come back.
    is_out: RefCell<Vec<bool>>,
}

/// A serial number and then letters and digits, so it needs no escaping in JSON.
pub struct Body<'a> {
    pub serial: usize,
    filler: &'a str,
}

impl fmt::Display for Body<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0SERIAL_DIGITS$}{}", self.serial, self.filler)
    }
}

impl Ledger {
    pub fn new(body_bytes: usize) -> Self {
        let length = body_bytes.saturating_sub(SERIAL_DIGITS);
        Self {
            filler: Alphanumeric.sample_string(&mut rand::rng(), length),
            is_out: RefCell::default(),
        }
    }

    /// For another reader of the same messages. It must be issued each body as well.
    pub fn twin(&self) -> Self {
        Self { filler: self.filler.clone(), is_out: self.is_out.clone() }
    }

    pub fn body_bytes(&self) -> usize {
        SERIAL_DIGITS + self.filler.len()
    }

    pub fn issue(&self) -> Body<'_> {
        let mut is_out = self.is_out.borrow_mut();
        is_out.push(true);
        Body { serial: is_out.len() - 1, filler: &self.filler }
    }

    pub fn settle(&self, body: &[u8]) -> Result<()> {
        let digits = body.strip_suffix(self.filler.as_bytes()).filter(|d| d.len() == SERIAL_DIGITS);
        let serial = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<usize>().ok());
        let mut is_out = self.is_out.borrow_mut();
        match serial.and_then(|serial| is_out.get_mut(serial)).map(std::mem::take) {
            Some(true) => Ok(()),
            Some(false) => bail!("a message came back twice"),
            None => bail!("a message came back changed, or was never sent"),
        }
    }

    pub fn outstanding(&self) -> usize {
        self.is_out.borrow().iter().filter(|is_out| **is_out).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_body_settles_and_only_once() {
        let ledger = Ledger::new(256);
        let [first, second] = [(); 2].map(|()| ledger.issue().to_string());
        assert_eq!((first.len(), ledger.outstanding()), (256, 2));

        for changed in [&first[1..], &first[..255], &format!("9{}", &first[1..])] {
            assert!(ledger.settle(changed.as_bytes()).is_err());
        }
        ledger.settle(second.as_bytes()).unwrap();
        assert!(ledger.settle(second.as_bytes()).is_err());
        assert_eq!(ledger.outstanding(), 1);
    }
}

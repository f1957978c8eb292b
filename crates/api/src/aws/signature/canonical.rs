//! The one spelling of a request that a signature covers.

use actix_web::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};

use crate::aws::wire::form_pairs;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

pub fn request(request: &HttpRequest, signed_headers: &str, body: &[u8]) -> Vec<u8> {
    // The path is already encoded, and is encoded once more.
    let path = percent_encode(request.path().as_bytes(), RESERVED_IN_PATH);
    let query = query(request.query_string());
    let mut text = format!("{}\n{path}\n{query}\n", request.method()).into_bytes();
    for name in signed_headers.split(';') {
        let values: Vec<_> =
            request.headers().get_all(name).map(|v| header_value(v.as_bytes())).collect();
        text.extend([name.as_bytes(), b":", &values.join(&b','), b"\n"].concat());
    }
    text.extend(format!("\n{signed_headers}\n{}", hex::encode(Sha256::digest(body))).bytes());
    text
}

fn query(query: &str) -> String {
    let encode = |bytes: &[u8]| percent_encode(bytes, RESERVED).to_string();
    let mut pairs: Vec<_> = form_pairs(query.as_bytes())
        .filter(|(name, _)| name != b"X-Amz-Signature")
        .map(|(name, value)| [encode(&name), encode(&value)])
        .collect();
    pairs.sort_unstable();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

fn header_value(value: &[u8]) -> Vec<u8> {
    let words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(&b' ')
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;
    use rand::{
        RngExt, SeedableRng,
        rngs::StdRng,
        seq::{IndexedRandom, SliceRandom},
    };

    use super::*;

    type Pairs = Vec<[Vec<u8>; 2]>;

    fn random_pairs(random: &mut StdRng) -> Pairs {
        let mut text = || {
            (0..random.random_range(1..5))
                .map(|_| *b"aZ0-~ +%&=/\xC3\xFF".choose(random).unwrap())
                .collect()
        };
        (0..5).map(|_| [text(), text()]).collect()
    }

    /// Any of the ways in which a client might write the pairs.
    fn spell(pairs: &Pairs, random: &mut StdRng) -> String {
        let mut spell_byte = |byte: &u8| match (*byte, random.random_range(0..3)) {
            (b' ', 0) => "+".to_owned(),
            (b'a' | b'Z' | b'0' | b'-' | b'~' | b'/', 0) => char::from(*byte).to_string(),
            (_, 1) => format!("%{byte:02x}"),
            _ => format!("%{byte:02X}"),
        };
        let mut spell_pair = |pair: &[Vec<u8>; 2]| {
            pair.each_ref()
                .map(|text| text.iter().map(&mut spell_byte).collect::<String>())
                .join("=")
        };
        let mut spelt: Vec<_> = pairs.iter().map(&mut spell_pair).collect();
        spelt.shuffle(random);
        spelt.join("&")
    }

    #[test]
    fn a_query_has_one_canonical_form_which_keeps_its_meaning() {
        let mut random = StdRng::seed_from_u64(4);
        for _ in 0..2000 {
            let mut pairs = random_pairs(&mut random);
            let canonical = query(&spell(&pairs, &mut random));
            assert_eq!(canonical, query(&spell(&pairs, &mut random)));
            assert_eq!(canonical, query(&canonical));

            let mut meant: Pairs = form_pairs(canonical.as_bytes()).map(Into::into).collect();
            meant.sort();
            pairs.sort();
            assert_eq!(meant, pairs);
        }
    }

    #[test]
    fn every_part_is_spelt_as_the_specification_says() {
        let sent = TestRequest::get()
            .uri("/a%20b/q.fifo?b=x+y&X-Amz-Signature=0&a-1=%7e&a=2&a=1&flag")
            .insert_header(("Host", "example.com:9010"))
            .append_header(("X-List", " one   two "))
            .append_header(("X-List", "three"))
            .to_http_request();
        let expected = "GET\n/a%2520b/q.fifo\na=1&a=2&a-1=~&b=x%20y&flag=\n\
                        host:example.com:9010\nx-list:one two,three\n\nhost;x-list\n\
                        e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        assert_eq!(String::from_utf8(request(&sent, "host;x-list", b"")).unwrap(), expected);
    }
}

//! Checks and makes names that the API server accepts.

const LABEL_LENGTH: usize = 63;
const SUBDOMAIN_LENGTH: usize = 253;
const HASH_LENGTH: usize = 12;
/// No vowels, so that a hash spells no words.
const HASH_ALPHABET: &[u8; 30] = b"0123456789bcdfghjklmnpqrstvwxz";

/// A DNS label that starts with a letter, and so is valid as any object's name and as a label value.
///
/// It is as much of `readable` as fits, then a hash of `readable` and `identity`. The same input gives the same name
/// in every version of the SDK. The hash is not cryptographic.
///
/// ```
/// assert!(davit_sdk::names::generate("My_Site", &["a-uid"]).starts_with("my-site-"));
/// ```
pub fn generate(readable: &str, identity: &[&str]) -> String {
    let cleaned: String = readable
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' })
        .collect();
    let mut name = cleaned.trim_start_matches('-').to_owned();
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) {
        name.insert(0, 'x');
    }
    name.truncate(LABEL_LENGTH - HASH_LENGTH - 1);
    name.truncate(name.trim_end_matches('-').len());
    name.push('-');
    let mut hash = fnv1a([readable].iter().chain(identity));
    for _ in 0..HASH_LENGTH {
        name.push(HASH_ALPHABET[(hash % 30) as usize].into());
        hash /= 30;
    }
    name
}

/// Whether `name` ends as those of [`generate`] do.
pub fn is_generated(name: &str) -> bool {
    let is_hash = |end: &str| end.len() == HASH_LENGTH && end.bytes().all(|byte| HASH_ALPHABET.contains(&byte));
    name.rsplit_once('-').is_some_and(|(_, end)| is_hash(end))
}

/// `name` itself if it is a DNS label that starts with a letter, and otherwise one generated from it.
pub fn fit(name: &str) -> String {
    let fits = is_dns_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase());
    if fits { name.to_owned() } else { generate(name, &[]) }
}

/// Valid as the name of a namespace, a container or a volume.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= LABEL_LENGTH && is_dns_part(name)
}

/// Valid as the name of most objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= SUBDOMAIN_LENGTH && name.split('.').all(is_dns_part)
}

/// Valid as the key of a label.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    value.len() <= LABEL_LENGTH
        && value.trim_matches(INNER) == value
        && value.chars().all(|letter| letter.is_ascii_alphanumeric() || INNER.contains(&letter))
}

fn is_dns_part(part: &str) -> bool {
    !part.is_empty()
        && part.trim_matches('-') == part
        && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Each part ends with a byte that UTF-8 never has, so that ("ab", "c") differs from ("a", "bc").
fn fnv1a<'a>(parts: impl Iterator<Item = &'a &'a str>) -> u64 {
    parts
        .flat_map(|part| part.bytes().chain([0xff]))
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

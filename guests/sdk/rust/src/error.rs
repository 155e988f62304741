use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call to the host failed. A missing object is never an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The plugin's grants do not cover this.
    Forbidden,
    /// The cluster does not serve this kind, for example because its CRD is missing.
    NotServed,
    /// The host could not find out.
    Unavailable,
    Other,
}

/// Returned from a hook, it fails the call: no effect happens, and admission follows the failure policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn other(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Other, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { kind: ErrorKind::Other, message }
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::other(message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error)
    }
}

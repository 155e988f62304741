//! From a Plugin document to a running guest.

pub mod load;
pub mod source;

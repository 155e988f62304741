//! What an operator needs before running a module: what it may do, and the objects that install it.
//!
//! A manifest is a vendor's text. Nothing in it reaches a terminal or an applied object unchecked.

pub mod install;
mod rbac;
pub mod risks;
pub mod summary;

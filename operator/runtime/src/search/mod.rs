//! Search over a package.

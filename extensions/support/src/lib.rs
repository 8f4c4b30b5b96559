//! Code that the prediction and extraction extensions share.

pub mod curves;
pub mod statements;
pub mod trained;

//! The encoder's interface in a build without the `encoder` feature. Its types have no values: every constructor fails.

use surmise_common::{Error, ExecutionContext, Result};

use crate::encoder_weights::EncoderWeights;
use crate::marked_sentence::MarkedSentence;

fn disabled_error() -> Error {
    Error::query(
        "`encoder` and `description` need the cargo feature `encoder`, which this build of Surmise lacks. Enable \
         the feature, or train without them",
    )
}

/// A pretrained transformer, which this build cannot load.
#[derive(Clone)]
pub enum PretrainedEncoder {}

impl PretrainedEncoder {
    /// Always fails, with an error that names the feature.
    pub fn load(_model: &str, _entity_types: [&str; 2], _context: &ExecutionContext) -> Result<Self> {
        Err(disabled_error())
    }
}

pub(crate) enum EntailmentModel {}

impl EntailmentModel {
    pub fn load(_: &str, _: &ExecutionContext) -> Result<Self> {
        Err(disabled_error())
    }

    pub fn compute_logits(&self, _: &[(&str, String)], _: &ExecutionContext) -> Result<Vec<f32>> {
        match *self {}
    }
}

pub(crate) enum Encoder {}

impl Encoder {
    pub fn from_weights(_: EncoderWeights) -> Result<Self> {
        Err(disabled_error())
    }

    pub fn weights(&self) -> &EncoderWeights {
        match *self {}
    }

    pub fn compute_logits(&self, _: &[&MarkedSentence], _: &ExecutionContext) -> Result<Vec<f32>> {
        match *self {}
    }
}

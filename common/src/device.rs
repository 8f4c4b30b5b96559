//! The option `device` of the training statements.

use crate::{Error, Result};

/// Where a statement runs. It is a property of the run, and is never stored with a model.
#[derive(serde::Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    /// The fastest supported device, which in this version is the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU, which this version does not support.
    Cuda,
}

impl Device {
    /// The key in `OPTIONS`, which is removed before the options are stored.
    pub const OPTION_KEY: &str = "device";

    /// Fails if training cannot run on this device.
    pub fn check_available(self) -> Result<()> {
        match self {
            Self::Auto | Self::Cpu => Ok(()),
            Self::Cuda => Err(Error::query(
                "option `device` is 'cuda', but this version of Surmise cannot use a GPU. Set `device` to 'auto' or 'cpu'",
            )),
        }
    }
}

//! Reads the tensors of a `pytorch_model.bin`. Its pickles are only parsed, so no code in them runs.
//!
//! Candle reads the zip format. Checkpoints from before PyTorch 1.6, such as BioBERT's and PubMedBERT's, are instead a
//! header, two pickles (the tensors, and the order of their storages), and then each storage with its length.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use candle_core::pickle::{Object, Stack, TensorInfo};
use candle_core::{Device, Error, Result, Tensor, bail};

/// The pickle of the legacy format's magic number, which is too long for candle's integers.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19\x2e";
/// The pickles between that and the tensors: a protocol version, and the sizes of C types.
const LEGACY_HEADER_PICKLES: usize = 2;

pub(super) fn read_tensors(path: &Path) -> Result<HashMap<String, Tensor>> {
    let read = || {
        let mut input = BufReader::new(File::open(path)?);
        if !input.fill_buf()?.starts_with(LEGACY_MAGIC) {
            return Ok(candle_core::pickle::read_all(path)?.into_iter().collect());
        }
        input.consume(LEGACY_MAGIC.len());
        read_legacy_tensors(&mut input)
    };
    // Candle indexes the arguments of a pickled tensor without checking their number.
    std::panic::catch_unwind(read).unwrap_or_else(|_| bail!("its pytorch_model.bin is malformed"))
}

fn read_pickle(input: &mut impl BufRead) -> Result<Object> {
    let mut stack = Stack::empty();
    stack.read_loop(input)?;
    stack.finalize()
}

fn read_legacy_tensors(input: &mut impl BufRead) -> Result<HashMap<String, Tensor>> {
    (0..LEGACY_HEADER_PICKLES).try_for_each(|_| read_pickle(input).map(drop))?;
    let mut infos_by_storage: HashMap<String, Vec<TensorInfo>> = HashMap::new();
    for (name, value) in read_pickle(input)?.dict()? {
        if let Some(info) = value.into_tensor_info(name, Path::new(""))? {
            infos_by_storage.entry(info.path.trim_start_matches('/').to_owned()).or_default().push(info);
        }
    }
    let Object::List(storage_keys) = read_pickle(input)? else { bail!("its pytorch_model.bin lists no storages") };
    let mut tensors = HashMap::new();
    for key in storage_keys {
        let infos =
            infos_by_storage.remove(&key.unicode()?).ok_or_else(|| Error::msg("one of its storages has no tensor"))?;
        let (mut length, mut storage, element_size) =
            ([0; size_of::<u64>()], Vec::new(), infos[0].dtype.size_in_bytes());
        input.read_exact(&mut length)?;
        input.take(u64::from_le_bytes(length).saturating_mul(element_size as u64)).read_to_end(&mut storage)?;
        for TensorInfo { name, dtype, layout, .. } in infos {
            // Checkpoints that were converted from TensorFlow have transposed matrices.
            let is_transposed = !layout.is_contiguous() && layout.is_fortran_contiguous() && layout.dims().len() == 2;
            let bytes = storage
                .get(layout.start_offset()..)
                .and_then(|rest| rest.get(..layout.shape().elem_count() * element_size));
            let tensor = match bytes {
                Some(bytes) if is_transposed => {
                    Tensor::from_raw_buffer(bytes, dtype, &[layout.dims()[1], layout.dims()[0]], &Device::Cpu)?
                        .t()?
                        .contiguous()?
                }
                Some(bytes) if layout.is_contiguous() => {
                    Tensor::from_raw_buffer(bytes, dtype, layout.dims(), &Device::Cpu)?
                }
                // A tensor that is needed is then reported as missing.
                _ => continue,
            };
            tensors.insert(name, tensor);
        }
    }
    Ok(tensors)
}

//! Symmetric 8-bit quantization, which keeps the bundled models small.

/// Values as signed bytes that are multiplied by `scale`.
pub(crate) struct QuantizedValues {
    pub scale: f32,
    pub bytes: Vec<u8>,
}

pub(crate) fn quantize(values: &[f32]) -> QuantizedValues {
    let scale = values.iter().fold(f32::MIN_POSITIVE, |max, value| value.abs().max(max)) / f32::from(i8::MAX);
    QuantizedValues {
        scale,
        bytes: values.iter().map(|value| ((value / scale).round() as i8).cast_unsigned()).collect(),
    }
}

pub(crate) fn dequantize(bytes: &[u8], scale: f32) -> impl Iterator<Item = f32> {
    bytes.iter().map(move |byte| f32::from(byte.cast_signed()) * scale)
}

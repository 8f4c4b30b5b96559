//! Seeded random numbers that are identical on every platform.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// The random number generator used throughout Surmise. Use it through [`rand::RngExt`].
pub type SeededRng = rand_xoshiro::Xoshiro256PlusPlus;

/// Hashes two numbers into one with the SplitMix64 finaliser.
#[inline]
pub fn hash_pair(a: u64, b: u64) -> u64 {
    let finalise = |mut z: u64| {
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    finalise(finalise(a.wrapping_add(0x9e37_79b9_7f4a_7c15)) ^ b)
}

/// Hashes `seed` and `key` to a uniformly distributed number in `[0, 1)`.
#[inline]
pub fn hash_to_unit_interval(seed: u64, key: u64) -> f32 {
    (hash_pair(seed, key) >> 40) as f32 / (1 << 24) as f32
}

/// Returns the generator for the independent stream `stream` of `seed`. Use one stream per parallel task.
pub fn create_rng(seed: u64, stream: u64) -> SeededRng {
    SeededRng::seed_from_u64(hash_pair(seed, stream))
}

/// Returns `len` samples from a normal distribution with mean 0 and standard deviation `std_dev`.
pub fn sample_normal_vector(rng: &mut SeededRng, len: usize, std_dev: f32) -> Vec<f32> {
    (0..len).map(|_| std_dev * rng.sample::<f32, _>(StandardNormal)).collect()
}

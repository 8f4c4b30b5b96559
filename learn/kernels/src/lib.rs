//! Numeric kernels: vector and matrix arithmetic with runtime SIMD dispatch, seeded random numbers, and ranking
//! metrics. All are single-threaded, so results do not depend on the thread count.

mod conjugate_gradient;
pub mod curves;
mod matrix;
pub mod metrics;
mod random;
mod vector;

pub use conjugate_gradient::solve_conjugate_gradient;
pub use matrix::{MatRef, matmul, matmul_add};
pub use random::{SeededRng, create_rng, hash_pair, hash_to_unit_interval, sample_normal_vector};
pub use vector::{
    add_weighted_rows, axpy, dot, dot_rows, exp, log_sum_exp, max, scale, sigmoid, softmax, softplus, sum, vectorize,
};

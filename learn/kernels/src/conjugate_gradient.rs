//! The preconditioned conjugate gradient method.

use crate::vector::{axpy, dot};

/// Iteration stops when the squared residual, in the preconditioner's norm, is below this.
const TOLERANCE: f32 = 1e-8;

/// Returns `x` with `multiply(x)` close to `right_hand_side`, after at most `max_iterations` steps from zero.
/// `multiply` must be a symmetric positive definite linear map, and `precondition` approximates its inverse.
pub fn solve_conjugate_gradient(
    right_hand_side: Vec<f32>,
    max_iterations: usize,
    mut multiply: impl FnMut(&[f32]) -> Vec<f32>,
    precondition: impl Fn(&[f32]) -> Vec<f32>,
) -> Vec<f32> {
    let mut residual = right_hand_side;
    let (mut solution, mut direction) = (vec![0.0; residual.len()], precondition(&residual));
    let mut residual_norm = dot(&residual, &direction);
    for _ in 0..max_iterations {
        if residual_norm < TOLERANCE {
            break;
        }
        let product = multiply(&direction);
        let step_size = residual_norm / dot(&direction, &product);
        axpy(&mut solution, step_size, &direction);
        axpy(&mut residual, -step_size, &product);
        let mut next_direction = precondition(&residual);
        let next_residual_norm = dot(&residual, &next_direction);
        axpy(&mut next_direction, next_residual_norm / residual_norm, &direction);
        (direction, residual_norm) = (next_direction, next_residual_norm);
    }
    solution
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_of_two_equations_is_solved_in_two_steps() {
        let multiply = |x: &[f32]| vec![4.0 * x[0] + x[1], x[0] + 3.0 * x[1]];
        let solution = solve_conjugate_gradient(vec![1.0, 2.0], 2, multiply, |x| vec![x[0] / 4.0, x[1] / 3.0]);
        assert!((solution[0] - 1.0 / 11.0).abs() < 1e-6 && (solution[1] - 7.0 / 11.0).abs() < 1e-6, "{solution:?}");
    }
}

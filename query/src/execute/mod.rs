//! Push-based plan execution. Row batches flow through a pipeline of stages; any stage can stop its upstream stages.
//! A write operator materializes its whole input first, so no read observes a partial write.

mod accumulate;
mod aggregate;
mod count;
mod expand;
mod filter;
mod fold;
mod graph_search;
mod index_scan;
mod intersect;
mod load_csv;
mod nested;
mod node_map;
pub(crate) mod output;
mod parallel;
pub(crate) mod pipeline;
mod propose;
mod repeat;
mod row_keys;
mod rows;
mod scan;
mod seek;
mod sort;
mod traverse;
pub(crate) mod write;

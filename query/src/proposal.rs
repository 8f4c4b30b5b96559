//! The interface between the executor and the clauses that propose edges. The executor binds the pattern and creates
//! an [`EdgeRequest`] for each row; `PREDICT` or `EXTRACT` returns [`VirtualEdge`]s.

use std::sync::Arc;

use roaring::RoaringBitmap;
use surmise_common::{ExecutionContext, Result};
use surmise_storage::{Graph, NodeId};

use crate::datum::ProposedEdge;
use crate::syntax::ast::EdgeClauseSyntax;

/// The row-independent part of a clause. A pattern written with `<-` has been reversed.
#[derive(Clone, Debug)]
pub struct ProposeClause {
    pub source_name: Option<String>,
    /// The allowed edge types. Empty if the type is to be inferred.
    pub types: Vec<String>,
    /// False if the pattern has no arrowhead. Its source is then its left endpoint.
    pub directed: bool,
    /// The labels of each endpoint, for model selection and messages. [`Endpoint::Unbound`] is already filtered.
    pub source_labels: Vec<String>,
    pub target_labels: Vec<String>,
    /// Whether [`EdgeRequestBatch::predicate`] can return false.
    pub has_filter: bool,
}

/// One endpoint of the pattern, for one row.
#[derive(Clone, Copy, Debug)]
pub enum Endpoint<'a> {
    Bound(NodeId),
    /// The candidates: existing nodes that have the labels and pass the predicates on this endpoint alone.
    Unbound(&'a RoaringBitmap),
}

/// The request for one row. Rows with a null endpoint or null text produce no request.
#[derive(Clone, Debug)]
pub struct EdgeRequest<'a> {
    pub source: Endpoint<'a>,
    pub target: Endpoint<'a>,
    /// The text after `FROM`.
    pub text: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct VirtualEdge {
    pub edge: Arc<ProposedEdge>,
    /// For an undirected pattern: the edge's target is bound to the pattern's source.
    pub reversed: bool,
}

/// Evaluates the residual `WHERE` predicate for an edge of the request at the given index.
pub type EdgePredicate<'a> = dyn Fn(usize, &VirtualEdge) -> Result<bool> + Sync + 'a;

/// The requests of a batch of rows.
pub struct EdgeRequestBatch<'a> {
    pub graph: &'a Graph,
    pub context: &'a ExecutionContext,
    pub requests: &'a [EdgeRequest<'a>],
    /// The maximum number of edges that `PREDICT` returns per row.
    pub top_k: usize,
    pub predicate: &'a EdgePredicate<'a>,
}

/// Serves the requests of one clause during one statement.
pub trait EdgeProvider: Send {
    /// Returns, for each request, the edges that pass the predicate, in output order.
    fn provide_edges(&mut self, batch: &EdgeRequestBatch<'_>) -> Result<Vec<Vec<VirtualEdge>>>;
}

/// A clause that proposes edges.
#[derive(Clone, Copy)]
pub struct EdgeClause {
    pub syntax: EdgeClauseSyntax,
    /// The operator's name in query plans.
    pub operator_name: &'static str,
    /// Called once for each use of the clause in a statement, even if no row reaches it.
    pub create_provider: CreateProvider,
}

type CreateProvider = fn(&ProposeClause, &Graph, &ExecutionContext) -> Result<Box<dyn EdgeProvider>>;

//! Model export: embedding vectors, and the statements that retrain each model.

use itertools::Itertools;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_ext_support::statements::format_options_clause;
use surmise_query::datum::Datum;
use surmise_query::{QuotedName, Value};
use surmise_storage::{Graph, ID_KEY};

use crate::model_store;
use crate::projection::get_label_nodes;

/// A model's vectors for some nodes.
#[derive(Clone, Debug, Default)]
pub struct Embeddings {
    /// Each node's property `id`, in the order in which the nodes were created.
    pub ids: Vec<Value>,
    /// The dimension of each vector.
    pub width: usize,
    /// The vectors, in row-major order.
    pub values: Vec<f32>,
}

/// Returns the vectors of the model `name` for the nodes with `label`, or for all nodes if `label` is `None`.
pub fn export_embeddings(
    name: &str,
    label: Option<&str>,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<Embeddings> {
    let (stored, nodes) = (model_store::load_model(graph, name)?, get_label_nodes(graph, label)?);
    let (mut ids, mut embeddings, mut memory) = (Vec::new(), Embeddings::default(), context.reserve_memory(0)?);
    for (node, vector) in
        nodes.iter().filter_map(|node| Some((node, stored.model.get_vector(stored.nodes.find_index(node)?)?)))
    {
        context.check_cancelled()?;
        memory.grow(size_of_val(&vector[..]))?;
        ids.push(Datum::from(graph.node_property(node, ID_KEY)?));
        embeddings.width = vector.len();
        embeddings.values.extend(vector);
    }
    if ids.is_empty() {
        return Err(Error::query(format!(
            "model `{name}` has no vectors for these nodes. Its method must be 'ranker', 'embedding', 'doubler' or \
             'distmult', and nodes newer than the model need REFRESH MODEL {name}"
        )));
    }
    Ok(Embeddings { ids: surmise_query::materialize_values(&ids, graph, context)?, ..embeddings })
}

pub fn build_train_statements(graph: &Graph) -> Result<Vec<String>> {
    let statement = |name| {
        let metadata = model_store::load_metadata(graph, name)?;
        let targets = metadata.projection.predicted_slots().map(|(_, slot)| slot).join(", ");
        Ok(format!("TRAIN MODEL {} FOR {targets}{}", QuotedName(name), format_options_clause(&metadata.options)))
    };
    model_store::list_names(graph).into_iter().map(statement).collect()
}

pub fn remove_models(graph: &mut Graph) -> Result<()> {
    model_store::list_names(&graph.clone()).into_iter().try_for_each(|name| model_store::remove_model(graph, name))
}

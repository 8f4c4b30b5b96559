//! Selects the model that predicts each edge type of a `PREDICT` clause.

use std::sync::Arc;

use itertools::Itertools;
use surmise_common::{Error, ExecutionContext, Result, format_suggestion};
use surmise_predict::{Relation, ScoreCache};
use surmise_query::decisions::RejectedPairs;
use surmise_query::proposal::ProposeClause;
use surmise_storage::Graph;

use crate::fields::LoadedModel;
use crate::model_store;
use crate::projection::EdgeSlot;

/// One predicted edge type of one model.
pub(crate) struct SelectedRelation {
    pub loaded: Arc<LoadedModel>,
    pub relation: Relation,
    pub edge_type: Arc<str>,
    pub rejections: RejectedPairs,
    /// Shared by the types of one model.
    pub cache: Arc<ScoreCache>,
}

impl SelectedRelation {
    pub fn slot(&self) -> &EdgeSlot {
        &self.loaded.metadata.projection.slots[self.relation.edge_type_index()]
    }

    /// Returns whether the source and target candidate sets contain nodes with the labels of `clause`.
    fn matches_labels(&self, clause: &ProposeClause, graph: &Graph) -> Result<bool> {
        let training_graph = self.loaded.model().graph();
        let has_candidates = |relation: Relation, labels: &[String]| {
            let ids = labels.iter().filter_map(|label| graph.catalog().labels.get_id(label));
            let sets = ids.map(|label| graph.nodes_with_label(label)).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(
                training_graph
                    .get_candidate_set(relation)
                    .nodes()
                    .iter()
                    .any(|&node| sets.iter().all(|set| set.contains(self.loaded.nodes().get_id(node)))),
            )
        };
        let matches_direction = |sources, targets| {
            Ok::<_, Error>(
                has_candidates(training_graph.invert_relation(self.relation), sources)?
                    && has_candidates(self.relation, targets)?,
            )
        };
        let is_undirected = !clause.directed || self.slot().unordered;
        Ok(matches_direction(&clause.source_labels, &clause.target_labels)?
            || is_undirected && matches_direction(&clause.target_labels, &clause.source_labels)?)
    }
}

pub(crate) fn select_relations(
    clause: &ProposeClause,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<Vec<SelectedRelation>> {
    let names = clause.source_name.as_deref().map_or_else(|| model_store::list_names(graph), |name| vec![name]);
    if names.is_empty() {
        let target = clause.types.first().map(|name| format!(" FOR ()-[:{name}]->()")).unwrap_or_default();
        return Err(Error::query(format!(
            "PREDICT needs a model, and there is none. Make one with TRAIN MODEL m{target}"
        )));
    }
    let (mut relations, mut predicted_types) = (Vec::new(), Vec::new());
    for name in names {
        let metadata = model_store::load_metadata(graph, name)?;
        predicted_types.extend(metadata.projection.predicted_slots().map(|(_, slot)| slot.edge_type.clone()));
        let is_requested =
            |(_, slot): &(usize, &EdgeSlot)| clause.types.is_empty() || clause.types.contains(&slot.edge_type);
        if metadata.projection.predicted_slots().any(|entry| is_requested(&entry)) {
            let (loaded, cache) = (Arc::new(LoadedModel::load(graph, name)?), Arc::new(ScoreCache::new(context)?));
            for (index, EdgeSlot { edge_type, .. }) in metadata.projection.predicted_slots().filter(is_requested) {
                let (relation, rejections) = (Relation::forward(index), RejectedPairs::load(graph, edge_type)?);
                relations.push(SelectedRelation {
                    loaded: loaded.clone(),
                    relation,
                    edge_type: edge_type.as_str().into(),
                    rejections,
                    cache: cache.clone(),
                });
            }
        }
    }
    if let Some(name) = clause.types.iter().find(|name| !predicted_types.contains(name)) {
        let message_prefix = clause
            .source_name
            .as_ref()
            .map_or("no model predicts".to_owned(), |model| format!("model `{model}` does not predict"));
        let hint = format_suggestion(name, predicted_types.iter().map(String::as_str));
        return Err(Error::query(format!(
            "{message_prefix} `{name}`.{hint} Train one that does with TRAIN MODEL m FOR ()-[:{name}]->()"
        )));
    }

    let trained_for = relations.iter().take(5).map(SelectedRelation::slot).join(", ");
    let matching = relations.into_iter().filter_map(|selected| {
        selected.matches_labels(clause, graph).map(|is_match| is_match.then_some(selected)).transpose()
    });
    let relations: Vec<SelectedRelation> = matching.collect::<Result<_>>()?;
    if relations.is_empty() {
        return Err(Error::query(format!(
            "no model matches the labels and direction of this pattern. The available models predict {trained_for}; \
                         see CALL schema()"
        )));
    }
    for selected in &relations {
        let model_names = relations
            .iter()
            .filter(|other| other.edge_type == selected.edge_type)
            .map(|other| &other.loaded.name)
            .dedup();
        if model_names.clone().count() > 1 {
            let (edge_type, model_names) = (&selected.edge_type, model_names.format(", "));
            return Err(Error::query(format!(
                "several models predict `{edge_type}`: {model_names}. Name one with USING"
            )));
        }
    }
    Ok(relations)
}

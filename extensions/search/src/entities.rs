//! What the searches of nodes and of edges share.

use surmise_query::datum::{Datum, Type};
use surmise_storage::EntityKind;

/// The names that differ between the procedures for nodes and those for edges.
pub(crate) struct EntityNames {
    pub entity: EntityKind,
    pub procedure_suffix: &'static str,
    pub column: (&'static str, Type),
}

pub(crate) const ENTITIES: [EntityNames; 2] = [
    EntityNames { entity: EntityKind::Node, procedure_suffix: "queryNodes", column: ("node", Type::Node) },
    EntityNames {
        entity: EntityKind::Edge,
        procedure_suffix: "queryRelationships",
        column: ("relationship", Type::Edge),
    },
];

pub(crate) fn build_scored_row(entity: EntityKind, id: u32, score: f64) -> Vec<Datum> {
    vec![if entity == EntityKind::Node { Datum::Node(id) } else { Datum::Edge(id) }, score.into()]
}

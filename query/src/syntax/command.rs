//! Statements other than queries. Their paths, ids and `OPTIONS` are expressions, stored in `Statement::Command`.

/// A statement other than a query, grouped by the component that executes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command<C> {
    Host(HostCommand),
    Schema(SchemaCommand),
    /// The result of a registered command's parser.
    Extension(C),
}

/// A file or transaction statement, which the engine delegates to its caller.
#[derive(Clone, Debug, PartialEq)]
pub enum HostCommand {
    /// `IMPORT NODES [(:Label)] FROM path`
    ImportNodes { labels: Vec<String> },
    /// `IMPORT EDGES [(:A)-[:T]->(:B)] FROM path`
    ImportEdges { signature: Option<EdgeSignature> },
    /// `IMPORT DOCUMENTS FROM path`
    ImportDocuments,
    /// `IMPORT ALIASES FROM path`
    ImportAliases,
    /// `IMPORT ARTICLES FROM path`
    ImportArticles,
    /// `IMPORT CANDIDATES FOR extractor FROM path`
    ImportCandidates { extractor: String },
    /// `EXPORT (query) TO path`, with the text of the query.
    Export { query: String },
    /// `EXPORT DATABASE TO path`
    ExportDatabase,
    /// `IMPORT DATABASE FROM path`
    ImportDatabase,
    /// `BACKUP TO path`
    Backup,
    /// `CHECK`
    Check,
    /// `COMPACT`
    Compact,
    /// `BEGIN`
    Begin,
    /// `COMMIT`
    Commit,
    /// `ROLLBACK`
    Rollback,
}

/// A pattern such as `(:A)-[:T]->(:B)`. A pattern written with `<-` is normalized by swapping its endpoints.
#[derive(Clone, Debug, PartialEq)]
pub struct EdgeSignature {
    /// The label of the source, if specified.
    pub source: Option<String>,
    /// The type of the edge.
    pub edge_type: String,
    /// The label of the target, if specified.
    pub target: Option<String>,
    /// False if the pattern has no arrowhead.
    pub directed: bool,
}

/// `CREATE` or `DROP` of an index or a constraint.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SchemaCommand {
    pub create: bool,
    /// For `DROP INDEX`, this is `Range` whatever the index is.
    pub kind: SchemaKind,
    pub name: Option<String>,
    /// A `DROP` by name has none.
    pub target: Option<IndexTarget>,
    /// `IF EXISTS` or `IF NOT EXISTS`.
    pub conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SchemaKind {
    UniqueConstraint,
    Range,
    FullText,
    Vector,
}

/// The nodes or edges and the properties that an index or a constraint covers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexTarget {
    pub is_edge: bool,
    /// Labels, or edge types.
    pub owners: Vec<String>,
    pub keys: Vec<String>,
}

//! [`Extension`]: everything that a crate adds to the language.

use std::sync::Arc;

use crate::command::ExtensionCommand;
use crate::procedure::Procedure;
use crate::proposal::EdgeClause;
use crate::syntax::statements::CommandSyntax;

/// The commands, clauses and procedures that a crate registers with the engine.
#[derive(Default)]
pub struct Extension {
    pub commands: Vec<CommandSyntax<ExtensionCommand>>,
    pub edge_clauses: Vec<EdgeClause>,
    /// A procedure shadows earlier ones of the same name.
    pub procedures: Vec<Procedure>,
    /// The keywords inside `commands`, for highlighting and completion. Their leading keywords need no listing.
    pub inner_keywords: Vec<&'static str>,
}

/// The union of an engine's extensions.
#[derive(Default)]
pub(crate) struct Registry {
    pub commands: Vec<CommandSyntax<ExtensionCommand>>,
    pub edge_clauses: Arc<Vec<EdgeClause>>,
    pub procedures: Vec<Arc<Procedure>>,
    pub keywords: Vec<&'static str>,
}

impl Registry {
    pub fn register(&mut self, extension: Extension) {
        self.keywords.extend(extension.inner_keywords);
        self.keywords.extend(extension.commands.iter().flat_map(|syntax| syntax.keywords));
        self.keywords.extend(extension.edge_clauses.iter().map(|clause| clause.syntax.keyword));
        self.commands.extend(extension.commands);
        Arc::make_mut(&mut self.edge_clauses).extend(extension.edge_clauses);
        self.procedures.extend(extension.procedures.into_iter().map(Arc::new));
    }
}

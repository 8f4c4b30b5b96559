//! [`QueryEngine`]: compiles text into [`PreparedStatement`]s and caches them.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};

use crate::datum::Type;
use crate::extension::{Extension, Registry};
use crate::keywords::list_core_keywords;
use crate::prepared::PreparedStatement;
use crate::procedure::Procedure;
use crate::stack::with_stack;
use crate::value::Value;
use crate::{indexes, refactor, schema};

/// The cache is cleared when it holds this many statements.
const MAX_CACHED_STATEMENTS: usize = 1024;
/// Longer statement texts are not cached.
const MAX_CACHED_BYTES: usize = 16 << 10;

/// The extension registry and statement cache of a database. Thread-safe.
pub struct QueryEngine {
    registry: RwLock<Registry>,
    cache: Mutex<FxHashMap<Box<str>, PreparedStatement>>,
}

impl QueryEngine {
    /// Creates an engine with the built-in procedures and `extensions`.
    pub fn new(extensions: impl IntoIterator<Item = Extension>) -> Self {
        let mut registry = Registry::default();
        let procedures = [schema::declare_procedures(), indexes::declare_procedures(), refactor::declare_procedures()];
        registry.register(Extension { procedures: procedures.concat(), ..Extension::default() });
        extensions.into_iter().for_each(|extension| registry.register(extension));
        Self { registry: RwLock::new(registry), cache: Mutex::default() }
    }

    /// Makes the registered clauses available to conditions that are compiled under `context`, such as rules.
    pub fn attach_clauses(&self, context: ExecutionContext) -> ExecutionContext {
        context.with_attachment(self.registry.read().edge_clauses.clone())
    }

    /// Returns the keywords, in upper case and sorted. None is reserved.
    pub fn list_keywords(&self) -> Vec<&'static str> {
        list_core_keywords().chain(self.registry.read().keywords.iter().copied()).sorted().dedup().collect()
    }

    /// Returns the procedures that `CALL` accepts.
    pub fn list_procedures(&self) -> Vec<Arc<Procedure>> {
        self.registry.read().procedures.clone()
    }

    /// Parses and binds one statement. Reads no data, so it fails only on an error in `text`.
    pub fn prepare(&self, text: &str) -> Result<PreparedStatement> {
        if let Some(prepared) = self.cache.lock().get(text) {
            return Ok(prepared.clone());
        }
        let registry = self.registry.read();
        let prepared = with_stack(|| PreparedStatement::new(text, &registry))?;
        if text.len() <= MAX_CACHED_BYTES {
            let mut cache = self.cache.lock();
            if cache.len() == MAX_CACHED_STATEMENTS {
                cache.clear();
            }
            cache.insert(text.into(), prepared.clone());
        }
        Ok(prepared)
    }

    /// Registers a procedure for `CALL`, shadowing any with the same `name`. `body` maps arguments to rows.
    pub fn register_procedure(
        &self,
        name: &str,
        inputs: &[(&str, Type)],
        outputs: &[(&str, Type)],
        body: impl Fn(&[Value]) -> Result<Vec<Vec<Value>>> + Send + Sync + 'static,
    ) {
        let procedure = Procedure::new(name, move |call| {
            for row in body(&crate::prepared::materialize_values(call.arguments, call.graph, call.context)?)? {
                if !(call.emit)(row.iter().map(Into::into).collect())? {
                    break;
                }
            }
            Ok(())
        });
        let procedure =
            inputs.iter().fold(procedure, |procedure, (name, input_type)| procedure.with_input(name, *input_type));
        let mut registry = self.registry.write();
        registry.procedures.push(Arc::new(procedure.with_outputs(outputs)));
        self.cache.lock().clear();
    }
}

//! Link prediction in the query language: the model statements, `PREDICT`, and the model procedures.

mod card;
mod clause;
mod conversion;
mod curves;
mod display_name;
mod edge_values;
mod evaluate;
mod evaluation_report;
mod export;
mod fields;
mod model_selection;
mod model_store;
mod node_inputs;
mod node_map;
mod procedures;
mod projection;
mod side_information;
mod train;

use surmise_common::{Result, reject_options};
use surmise_query::command::{ExtensionCommand, ResultTable};
use surmise_query::extension::Extension;
use surmise_query::proposal::EdgeClause;
use surmise_query::syntax::ast::EdgeClauseSyntax;
use surmise_query::syntax::statements::{CommandParser, CommandSyntax};

pub use export::{Embeddings, build_train_statements, export_embeddings, remove_models};

const PREDICT_CLAUSE: EdgeClause = EdgeClause {
    syntax: EdgeClauseSyntax { keyword: "PREDICT", has_from: false, has_top: true },
    operator_name: "Predict",
    create_provider: clause::create_edge_provider,
};

/// Returns the statements, the clause and the procedures to register with the engine.
pub fn create_extension() -> Extension {
    Extension {
        commands: vec![
            CommandSyntax { keywords: &["TRAIN", "MODEL"], parse: parse_train },
            CommandSyntax { keywords: &["REFRESH", "MODEL"], parse: parse_refresh },
            CommandSyntax { keywords: &["EVALUATE", "MODEL"], parse: parse_evaluate },
            CommandSyntax { keywords: &["DROP", "MODEL"], parse: parse_drop },
        ],
        edge_clauses: vec![PREDICT_CLAUSE],
        procedures: procedures::declare_procedures(),
        ..Extension::default()
    }
}

fn parse_model_name(parser: &mut CommandParser) -> Result<String> {
    const DESCRIPTION: &str = "the model's name";
    if parser.is_at(&["FOR", "("]) {
        return Err(parser.make_expected_error(DESCRIPTION));
    }
    parser.parse_name(DESCRIPTION)
}

/// `TRAIN MODEL m [FOR pattern, ...]`
fn parse_train(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let (name, mut targets) = (parse_model_name(parser)?, Vec::new());
    while parser.consume_token(if targets.is_empty() { "FOR" } else { "," }) {
        targets.push(parser.parse_edge_signature()?);
    }
    let has_definition = !targets.is_empty() || parser.is_at(&["OPTIONS"]);
    Ok(ExtensionCommand::read_write(move |run| match has_definition {
        true => train::train_model(&name, &targets, run),
        false => train::retrain_model(&name, run),
    }))
}

fn parse_refresh(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_model_name(parser)?;
    Ok(ExtensionCommand::read_write(move |run| train::refresh_model(&name, run)))
}

/// `EVALUATE MODEL m [ON path]`
fn parse_evaluate(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_model_name(parser)?;
    if parser.consume_token("ON") {
        parser.parse_argument()?;
    }
    Ok(ExtensionCommand::read_only(move |run| evaluate::evaluate_model(&name, run)))
}

fn parse_drop(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_model_name(parser)?;
    Ok(ExtensionCommand::read_write(move |run| {
        reject_options(&run.options)?;
        model_store::remove_model(run.transaction.graph_for_write()?, &name).map(|()| ResultTable::default())
    }))
}

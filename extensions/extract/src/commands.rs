//! The grammar of the extractor statements, and the execution of those that only change definitions.

use serde::Deserialize;
use surmise_common::{Error, ExecutionContext, Result, find_closest_match, parse_options, reject_options};
use surmise_extract::validate_description;
use surmise_query::EdgeSignature;
use surmise_query::command::{CommandContext, ExtensionCommand, ResultTable};
use surmise_query::lookup::resolve_name;
use surmise_query::syntax::statements::{CommandParser, CommandSyntax};
use surmise_storage::Graph;

use crate::batches::Stage;
use crate::definition::{Extractor, Relation};
use crate::retraction::retract_sentences;
use crate::rule_syntax::{Rule, parse_extractor_name, parse_rule_definition, parse_rule_name};
use crate::stores::imported_store_name;
use crate::{corpus, evaluate, labels, packs, rules, train};

pub(crate) fn declare_commands() -> Vec<CommandSyntax<ExtensionCommand>> {
    vec![
        CommandSyntax { keywords: &["CREATE", "EXTRACTOR"], parse: parse_create_extractor },
        CommandSyntax { keywords: &["TRAIN", "EXTRACTOR"], parse: parse_train },
        CommandSyntax { keywords: &["EVALUATE", "EXTRACTOR"], parse: parse_evaluate },
        CommandSyntax { keywords: &["DROP", "EXTRACTOR"], parse: parse_drop_extractor },
        CommandSyntax { keywords: &["CREATE", "RULE"], parse: |parser| parse_create_rule(parser, false) },
        CommandSyntax {
            keywords: &["CREATE", "OR", "REPLACE", "RULE"],
            parse: |parser| parse_create_rule(parser, true),
        },
        CommandSyntax { keywords: &["DROP", "RULE"], parse: parse_drop_rule },
        CommandSyntax { keywords: &["DROP", "ARTICLE"], parse: parse_drop_article },
        CommandSyntax { keywords: &["LABEL", "CANDIDATE"], parse: parse_label },
    ]
}

/// Wraps `edit` as a command that takes no options and returns no rows.
fn create_edit_command(
    edit: impl Fn(&mut Graph, &ExecutionContext) -> Result<()> + Send + Sync + 'static,
) -> ExtensionCommand {
    ExtensionCommand::read_write(move |run| {
        reject_options(&run.options)?;
        edit(run.transaction.graph_for_write()?, run.context).map(|()| ResultTable::default())
    })
}

/// `CREATE EXTRACTOR x FOR pattern`
fn parse_create_extractor(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_extractor_name(parser)?;
    parser.expect_token("FOR")?;
    let signature = parser.parse_edge_signature()?;
    Ok(ExtensionCommand::read_write(move |run| {
        let options = parse_options(run.options)?;
        create_extractor(&name, &signature, options, run.transaction.graph_for_write()?, run.context)?;
        Ok(ResultTable::default())
    }))
}

fn parse_train(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_extractor_name(parser)?;
    let has_options = parser.is_at(&["OPTIONS"]);
    Ok(ExtensionCommand::read_write(move |run| match has_options {
        true => train::train_extractor(&name, run),
        false => train::retrain_extractor(&name, run),
    }))
}

/// `EVALUATE EXTRACTOR x [ON path]`
fn parse_evaluate(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_extractor_name(parser)?;
    if parser.consume_token("ON") {
        parser.parse_argument()?;
    }
    Ok(ExtensionCommand::read_only(move |run| evaluate::evaluate_extractor(&name, run)))
}

fn parse_drop_extractor(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_extractor_name(parser)?;
    Ok(create_edit_command(move |graph, _| drop_extractor(&name, graph)))
}

fn parse_create_rule(parser: &mut CommandParser, replace: bool) -> Result<ExtensionCommand> {
    let definition = parse_rule_definition(parser)?;
    Ok(create_edit_command(move |graph, context| {
        create_rule(&definition.extractor, definition.rule.clone(), replace, graph, context)
    }))
}

fn parse_drop_rule(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    let name = parse_rule_name(parser)?;
    Ok(create_edit_command(move |graph, _| {
        let mut extractor = Extractor::clone(&*Extractor::get_by_name(graph, &name.extractor)?);
        extractor.rules.remove(extractor.get_rule_index(&name.rule)?);
        extractor.store_definition(graph)
    }))
}

/// `DROP ARTICLE id`
fn parse_drop_article(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    parser.parse_argument()?;
    Ok(ExtensionCommand::read_write(drop_article))
}

/// `LABEL CANDIDATE id FOR x AS label`
fn parse_label(parser: &mut CommandParser) -> Result<ExtensionCommand> {
    parser.parse_argument()?;
    parser.expect_token("FOR")?;
    let name = parse_extractor_name(parser)?;
    parser.expect_token("AS")?;
    parser.parse_argument()?;
    Ok(ExtensionCommand::read_write(move |run| {
        reject_options(&run.options)?;
        let (id, label) = (&run.arguments[0], &run.arguments[1]);
        labels::label_candidate(&name, id, label, run.transaction.graph_for_write()?, run.context)?;
        Ok(ResultTable::default())
    }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CreateOptions {
    rules: Option<packs::RulePack>,
    /// A pack's model without its rules. `rules` implies it.
    model: Option<packs::RulePack>,
    description: Option<String>,
}

fn create_extractor(
    name: &str,
    signature: &EdgeSignature,
    options: CreateOptions,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<()> {
    if Extractor::find_by_name(graph, name)?.is_some() {
        return Err(Error::query(format!(
            "the extractor `{name}` exists. Choose another name, or DROP EXTRACTOR {name}"
        )));
    }
    let EdgeSignature { source: Some(source), edge_type, target: Some(target), directed } = signature.clone() else {
        return Err(Error::query("an extractor needs a label at both ends, as in (:Disease)-[:DaG]->(:Gene)"));
    };
    // Labels are not validated on an empty graph, which awaits its import. Otherwise an unknown label is likely a typo.
    let catalog = graph.catalog();
    for label in [&source, &target].into_iter().filter(|_| graph.next_node_id() > 0) {
        resolve_name(&catalog.labels, "label", label)?;
    }
    if let Some(similar_type) =
        find_closest_match(&edge_type, catalog.types.iter()).filter(|_| catalog.types.get_id(&edge_type).is_none())
    {
        context.emit_notice(&format!("the graph has no :{edge_type} edges yet, though it has :{similar_type}"));
    }
    let rules = options.rules.map(|pack| pack.parse_rules(&edge_type)).transpose()?.unwrap_or_default();
    options.description.as_deref().map(validate_description).transpose()?;
    let relation = Relation { labels: [source, target], edge_type, directed };
    Extractor {
        name: name.to_owned(),
        relation,
        rules,
        model: options.model.or(options.rules),
        description: options.description,
    }
    .store_definition(graph)
}

fn drop_extractor(name: &str, graph: &mut Graph) -> Result<()> {
    Extractor::get_by_name(graph, name)?.remove_artifacts(graph);
    graph.clear_batch_store(&imported_store_name(name));
    Stage::ALL.iter().for_each(|stage| graph.clear_batch_store(&stage.store_name(name)));
    Ok(())
}

fn create_rule(name: &str, rule: Rule, replace: bool, graph: &mut Graph, context: &ExecutionContext) -> Result<()> {
    let mut extractor = Extractor::clone(&*Extractor::get_by_name(graph, name)?);
    rules::RuleSet::validate_rule(&rule, graph, context)?;
    match extractor.rules.iter_mut().find(|existing| existing.name == rule.name) {
        None => extractor.rules.push(rule),
        Some(existing) if replace => *existing = rule,
        Some(_) => {
            let rule = format!("{name}.{}", rule.name);
            let hint = format!("Choose another name, or write CREATE OR REPLACE RULE {rule}");
            return Err(Error::query(format!("the rule `{rule}` exists. {hint}")));
        }
    }
    extractor.store_definition(graph)
}

/// Executes `DROP ARTICLE id`.
fn drop_article(run: CommandContext<'_>) -> Result<ResultTable> {
    reject_options(&run.options)?;
    let (id, graph) = (labels::datum_to_id(&run.arguments[0], "DROP ARTICLE")?, run.transaction.graph_for_write()?);
    if !corpus::remove_article(&id, graph, run.context)? {
        return Err(Error::query(format!("there is no article {id:?}. CALL articles() lists the ids")));
    }
    let counts = retract_sentences(&[id.clone()].into(), graph, run.context)?;
    Ok(ResultTable::from_single_row([
        ("article", id.into()),
        ("edges_updated", counts.updated_count.into()),
        ("edges_deleted", counts.deleted_count.into()),
    ]))
}

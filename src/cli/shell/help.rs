//! `.help`. Its examples are a script, help.txt, which a test runs on the demo's files.

use super::commands::COMMANDS;
use crate::{Error, Result};

pub(super) struct HelpTopic {
    pub name: &'static str,
    summary: &'static str,
    example: &'static str,
}

pub(super) fn list_topics() -> impl Iterator<Item = HelpTopic> {
    include_str!("help.txt").split("// ").filter_map(|block| {
        let (heading, example) = block.split_once('\n')?;
        let (name, summary) = heading.split_once(": ")?;
        Some(HelpTopic { name, summary: summary.trim_end(), example: example.trim_end() })
    })
}

/// Returns the examples of the statements whose names contain `keyword`, or the overview if it is empty.
pub(super) fn format_help(keyword: &str) -> Result<String> {
    if keyword.is_empty() {
        return Ok(format_overview());
    }
    let matching_topics =
        list_topics().filter(|topic| keyword == "all" || topic.name.contains(&keyword.to_uppercase()));
    let examples: Vec<_> = matching_topics.map(|topic| format!("// {}\n{}", topic.summary, topic.example)).collect();
    if examples.is_empty() {
        let hint = surmise_common::format_suggestion(&keyword.to_uppercase(), list_topics().map(|topic| topic.name));
        return Err(Error::query(format!("there is no statement `{keyword}`.{hint} .help lists them")));
    }
    Ok(examples.join("\n\n"))
}

fn format_overview() -> String {
    let format_line = |(name, summary): (&str, &str)| format!("  {name:<19}{summary}\n");
    let statements: String = list_topics().map(|topic| format_line((topic.name, topic.summary))).collect();
    let commands: String = COMMANDS.into_iter().map(format_line).collect();
    format!(
        "Statements\n{statements}\nCommands\n{commands}\n\
         End a statement with `;`. Tab completes, Ctrl-R searches the history,\n\
         Ctrl-C stops a statement, and Ctrl-D leaves."
    )
}

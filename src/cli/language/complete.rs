//! Computes completions at the cursor from the preceding tokens.

use surmise_query::keywords;

use super::builtins::{KEYWORDS, PROCEDURES};
use super::catalog::{query_names, query_schema};
use super::tokens::{Token, TokenKind, tokenize};
use crate::{Connection, Result};

/// The fields of predicted and extracted edges, and of their evidence.
const VIRTUAL_EDGE_FIELDS: [&str; 9] =
    ["probability", "score", "rank", "known", "because", "model", "evidence", "article", "text"];

#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Completion<'a> {
    /// Any of `choices` may replace `typed`, which ends at the cursor.
    Words { typed: &'a str, choices: Vec<String> },
    /// The cursor is inside a file path.
    Path,
}

/// Returns the completions at the end of `prefix`, the text before the cursor.
pub fn complete_statement<'a>(prefix: &'a str, connection: &mut Connection) -> Result<Completion<'a>> {
    let mut tokens = tokenize(prefix);
    let last = tokens.pop_if(|token| !matches!(token.kind, TokenKind::Space | TokenKind::Symbol));
    tokens.retain(Token::is_significant);
    let statement = tokens.rsplit(|token| token.text == ";").next().unwrap_or_default();
    let (typed, mut choices) = match last.map(|token| (token.kind, token.text)) {
        Some((TokenKind::Text, _)) if ["FROM", "TO", "ON"].contains(&&*get_previous_token(statement, 0)) => {
            return Ok(Completion::Path);
        }
        Some((TokenKind::Text, text))
            if get_previous_token(statement, 0) == "(" && get_previous_token(statement, 2) == "CALL" =>
        {
            (&text[1..], query_model_and_extractor_names(connection)?)
        }
        Some((TokenKind::Text | TokenKind::Comment | TokenKind::Number | TokenKind::Parameter, text)) => {
            (text, Vec::new())
        }
        word => {
            let choices = list_candidates(statement, connection)?;
            (word.map_or("", |(_, text)| text), choices.iter().map(|name| keywords::quote_name(name)).collect())
        }
    };
    let normalize = |name: &str| name.trim_start_matches('`').to_lowercase();
    choices.retain(|choice| normalize(choice).starts_with(&normalize(typed)) && !choice.contains(char::is_control));
    choices.sort();
    // If a keyword and a function share a name (`COUNT`, `count`), offer only the function, which is more common.
    let all_choices = choices.clone();
    choices.retain(|choice| {
        !KEYWORDS.iter().copied().any(|word| word == choice) || !all_choices.contains(&normalize(choice))
    });
    choices.dedup();
    Ok(Completion::Words { typed, choices })
}

/// Returns the token `distance` positions before the last token of `statement`, in upper case.
fn get_previous_token(statement: &[Token], distance: usize) -> String {
    statement.iter().nth_back(distance).map(|token| token.text.to_uppercase()).unwrap_or_default()
}

fn query_model_and_extractor_names(connection: &mut Connection) -> Result<Vec<String>> {
    Ok([query_names(connection, "models")?, query_names(connection, "extractors")?].concat())
}

fn list_candidates(statement: &[Token], connection: &mut Connection) -> Result<Vec<String>> {
    let has_keyword = |keyword: &str| statement.iter().any(|token| token.text.eq_ignore_ascii_case(keyword));
    let enclosing_bracket = statement.last().and_then(|token| token.enclosing_bracket);
    let expects_label = match statement {
        [.., label, pipe] if label.kind == TokenKind::Label && pipe.text == "|" => true,
        _ => statement.last().is_some_and(Token::starts_label),
    };
    if expects_label {
        let kind = if enclosing_bracket == Some('[') { "edge" } else { "node" };
        return Ok(query_schema(connection)?
            .into_iter()
            .filter(|row| row.kind == kind)
            .filter_map(|row| row.name)
            .collect());
    }
    if let Some(columns) = get_yield_columns(statement) {
        return Ok(columns);
    }
    let is_keyword = statement.last().is_some_and(|token| token.kind == TokenKind::Keyword);
    let starts_subquery = ["EXISTS", "COUNT", "COLLECT", "CALL", ")"].contains(&&*get_previous_token(statement, 1));
    match &*get_previous_token(statement, 0) {
        "MODEL" if is_keyword => query_names(connection, "models"),
        "EXTRACTOR" | "RULE" if is_keyword => query_names(connection, "extractors"),
        "FOR" if has_keyword("CANDIDATE") || has_keyword("CANDIDATES") => query_names(connection, "extractors"),
        "USING" => query_model_and_extractor_names(connection),
        "CALL" => Ok(PROCEDURES.iter().map(|procedure| procedure.name.clone()).collect()),
        "{" | "," if has_keyword("OPTIONS") => Ok(Vec::new()),
        "{" | "," if enclosing_bracket == Some('{') && !starts_subquery => query_property_names(connection),
        "." => Ok([query_property_names(connection)?, VIRTUAL_EDGE_FIELDS.map(String::from).into()].concat()),
        _ if statement.is_empty() => Ok(KEYWORDS.iter().copied().map(String::from).collect()),
        _ => {
            let variables = statement.windows(2).filter(|pair| pair[1].kind == TokenKind::Name && pair[0].text != ".");
            let variables = variables.map(|pair| pair[1].text).filter(|name| !name.starts_with('`'));
            let builtins = KEYWORDS.iter().copied().chain(keywords::list_functions()).map(String::from);
            Ok(builtins.chain(variables.map(String::from)).collect())
        }
    }
}

fn query_property_names(connection: &mut Connection) -> Result<Vec<String>> {
    Ok(query_schema(connection)?.into_iter().flat_map(|row| row.properties).collect())
}

/// Returns the called procedure's columns, if the cursor is in the list after `YIELD`.
fn get_yield_columns(statement: &[Token]) -> Option<Vec<String>> {
    let matches_keyword = |token: &Token, keyword: &str| token.text.eq_ignore_ascii_case(keyword);
    let mut list = statement.rchunks(2);
    list.find(|pair| !matches!(pair, [_, comma] if comma.text == ","))
        .filter(|pair| pair.last().is_some_and(|last| matches_keyword(last, "YIELD")))?;
    let name = statement.windows(2).rfind(|pair| matches_keyword(&pair[0], "CALL"))?[1];
    let procedure = PROCEDURES.iter().find(|procedure| matches_keyword(&name, &procedure.name))?;
    Some(procedure.outputs.iter().map(|output| output.name.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Database;

    #[test]
    fn completions_depend_on_cursor_context() {
        let mut connection = Database::in_memory().connect();
        connection.query("CREATE (:Gene {symbol: 'a'})-[:GiG {strength: 1}]->(:`Side Effect`)").unwrap();
        connection.query("CREATE EXTRACTOR pairs FOR (:Gene)-[:GiG]-(:Gene)").unwrap();
        for (prefix, expected) in [
            ("RETURN 1; mat", "MATCH"),
            ("MATCH (g:", "Gene `Side Effect`"),
            ("MATCH (g:Gene|si", "`Side Effect`"),
            ("MATCH (g)-[:g", "GiG"),
            ("MATCH (g {s", "strength symbol"),
            ("MATCH (g) RETURN g.s", "score strength symbol"),
            ("MATCH (gene) RETURN ge", "gene"),
            ("MATCH (g) RETURN coun", "count"),
            ("TRAIN EXTRACTOR ", "pairs"),
            ("CALL rules('p", "pairs"),
            ("CALL page", "pagerank"),
            ("CALL pagerank() YIELD node, s", "score"),
            ("RETURN 'mat", ""),
            ("// mat", ""),
        ] {
            let Completion::Words { choices, .. } = complete_statement(prefix, &mut connection).unwrap() else {
                panic!()
            };
            assert_eq!(choices.join(" "), expected, "{prefix}");
        }
        assert!(matches!(complete_statement("IMPORT NODES FROM 'no", &mut connection), Ok(Completion::Path)));
    }
}

//! A rule, and the grammar of its name and definition, which statements and the rule packs share.

use surmise_common::Result;
use surmise_query::QuotedName;
use surmise_query::syntax::statements::CommandParser;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub name: String,
    pub vote: bool,
    /// The source text of the `WHEN` expression.
    pub condition: String,
}

impl Rule {
    /// Returns the `CREATE RULE` statement that adds this rule to `extractor`.
    pub fn to_create_statement(&self, extractor: &str) -> String {
        format!(
            "CREATE RULE {}.{} VOTE {} WHEN {}",
            QuotedName(extractor),
            QuotedName(&self.name),
            self.vote,
            self.condition
        )
    }
}

/// `extractor.rule`
pub(crate) struct QualifiedRuleName {
    pub extractor: String,
    pub rule: String,
}

pub(crate) struct RuleDefinition {
    pub extractor: String,
    pub rule: Rule,
}

pub(crate) fn parse_extractor_name(parser: &mut CommandParser) -> Result<String> {
    parser.parse_name("the extractor's name")
}

pub(crate) fn parse_rule_name(parser: &mut CommandParser) -> Result<QualifiedRuleName> {
    let extractor = parse_extractor_name(parser)?;
    if !parser.consume_token(".") {
        return Err(parser.make_expected_error("a name of the form `extractor.rule`"));
    }
    Ok(QualifiedRuleName { extractor, rule: parser.parse_name("the rule's name")? })
}

/// `extractor.rule VOTE vote WHEN condition`
pub(crate) fn parse_rule_definition(parser: &mut CommandParser) -> Result<RuleDefinition> {
    let QualifiedRuleName { extractor, rule: name } = parse_rule_name(parser)?;
    parser.expect_token("VOTE")?;
    let vote = parser.consume_token("TRUE");
    if !vote && !parser.consume_token("FALSE") {
        return Err(parser.make_expected_error("true or false"));
    }
    parser.expect_token("WHEN")?;
    Ok(RuleDefinition { extractor, rule: Rule { name, vote, condition: parser.parse_expression_text()? } })
}

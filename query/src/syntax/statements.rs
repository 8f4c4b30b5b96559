//! The grammar of top-level statements: commands, and queries with an optional `EXPLAIN` or `PROFILE`.

use itertools::Itertools;
use surmise_common::{Error, Result};

use super::ast::{EdgeClauseSyntax, EdgeDirection, ExecutionMode, Expr, NodePattern, Statement};
use super::command::{Command, EdgeSignature, HostCommand};
use super::parser::Parser;
use super::schema::SCHEMA_COMMANDS;

const NULLARY_COMMANDS: [(&str, HostCommand); 5] = [
    ("CHECK", HostCommand::Check),
    ("COMPACT", HostCommand::Compact),
    ("BEGIN", HostCommand::Begin),
    ("COMMIT", HostCommand::Commit),
    ("ROLLBACK", HostCommand::Rollback),
];

/// The grammar of a command that an extension registers. Any command may end in `OPTIONS {...}`.
pub struct CommandSyntax<C> {
    /// The keywords that start the command, in upper case.
    pub keywords: &'static [&'static str],
    /// Parses the text after `keywords`.
    pub parse: fn(&mut CommandParser<'_, '_>) -> Result<C>,
}

/// The parser, as a registered command sees it.
pub struct CommandParser<'p, 'a> {
    parser: &'p mut Parser<'a>,
    arguments: &'p mut Vec<Expr>,
}

impl CommandParser<'_, '_> {
    /// Returns whether the next tokens are the keywords or symbols `tokens`.
    pub fn is_at(&self, tokens: &[&str]) -> bool {
        self.parser.count_matching_tokens(tokens) == tokens.len()
    }

    /// Consumes the next token if it is the keyword or symbol `token`.
    pub fn consume_token(&mut self, token: &str) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expect_token(&mut self, token: &str) -> Result<()> {
        self.parser.expect_token(token)
    }

    /// Parses an identifier. `description` is for the error.
    pub fn parse_name(&mut self, description: &str) -> Result<String> {
        Ok(self.parser.parse_identifier(description)?.text)
    }

    pub fn parse_edge_signature(&mut self) -> Result<EdgeSignature> {
        self.parser.parse_edge_signature()
    }

    /// Parses an expression, which is evaluated on each execution and passed as the command's next argument.
    pub fn parse_argument(&mut self) -> Result<()> {
        self.parser.parse_expression().map(|argument| self.arguments.push(argument))
    }

    /// Parses an expression, and returns its source text.
    pub fn parse_expression_text(&mut self) -> Result<String> {
        let span = self.parser.parse_expression()?.span;
        Ok(self.parser.source_text(span).to_owned())
    }

    pub fn make_expected_error(&self, description: &str) -> Error {
        self.parser.make_expected_error(description)
    }
}

/// Parses one statement, with or without its `;`.
pub(crate) fn parse_statement<C>(
    text: &str,
    edge_clauses: &[EdgeClauseSyntax],
    commands: &[CommandSyntax<C>],
) -> Result<Statement<C>> {
    let mut parser = Parser::new(text, edge_clauses)?;
    parser.extension_keywords.extend(commands.iter().map(|syntax| syntax.keywords[0]));
    let statement = parser.parse_statement(commands)?;
    if parser.consume_token(";") && !parser.is_at_end() {
        return Err(parser.make_error_at_cursor("only one statement can run at a time here"));
    }
    parser.expect_end(statement)
}

/// Parses `text` as the one command `syntax`, and discards its arguments.
pub fn parse_command<C>(text: &str, syntax: &CommandSyntax<C>) -> Result<C> {
    let mut parser = Parser::new(text, &[])?;
    syntax.keywords.iter().try_for_each(|keyword| parser.expect_token(keyword))?;
    let command = (syntax.parse)(&mut CommandParser { parser: &mut parser, arguments: &mut Vec::new() })?;
    parser.expect_end(command)
}

/// Parses a standalone expression, whose subqueries may use `edge_clauses`.
pub(crate) fn parse_expression(text: &str, edge_clauses: &[EdgeClauseSyntax]) -> Result<Expr> {
    let mut parser = Parser::new(text, edge_clauses)?;
    let expression = parser.parse_expression()?;
    parser.expect_end(expression)
}

impl Parser<'_> {
    fn parse_statement<C>(&mut self, commands: &[CommandSyntax<C>]) -> Result<Statement<C>> {
        let mut arguments = Vec::new();
        if let Some(command) = self.parse_command(commands, &mut arguments)? {
            return Ok(Statement::Command { command, arguments, options: self.parse_expression_after("OPTIONS")? });
        }
        let modes = [("EXPLAIN", ExecutionMode::Explain), ("PROFILE", ExecutionMode::Profile)];
        let mode = modes
            .into_iter()
            .find(|(keyword, _)| self.consume_token(keyword))
            .map_or(ExecutionMode::Run, |(_, mode)| mode);
        Ok(Statement::Query(mode, self.parse_query()?))
    }

    fn parse_command<C>(
        &mut self,
        commands: &[CommandSyntax<C>],
        arguments: &mut Vec<Expr>,
    ) -> Result<Option<Command<C>>> {
        // `CREATE (a)` is a query, and so is `CREATE index = (a)`, which binds a path variable.
        if self.is_token("CREATE") && (!self.is_name_at(1) || self.is_token_at(2, "=")) {
            return Ok(None);
        }
        if let Some(command) = self.parse_host_command(arguments)? {
            return Ok(Some(Command::Host(command)));
        }
        if SCHEMA_COMMANDS.iter().any(|keywords| self.count_matching_tokens(keywords) == keywords.len()) {
            return Ok(Some(Command::Schema(self.parse_schema_command()?)));
        }
        if let Some(syntax) = commands.iter().find(|syntax| self.consume_tokens(syntax.keywords)) {
            return Ok(Some(Command::Extension((syntax.parse)(&mut CommandParser { parser: self, arguments })?)));
        }
        self.reject_partial_command(commands).map(|()| None)
    }

    /// Fails if the next tokens start the keywords of some commands, and lists those commands.
    fn reject_partial_command<C>(&mut self, commands: &[CommandSyntax<C>]) -> Result<()> {
        let all_keywords = SCHEMA_COMMANDS.into_iter().chain(commands.iter().map(|syntax| syntax.keywords));
        let closest = all_keywords.max_set_by_key(|keywords| self.count_matching_tokens(keywords));
        let matched_count = self.count_matching_tokens(closest[0]);
        if matched_count == 0 {
            return Ok(());
        }
        let pattern = (closest[0][..matched_count] == ["CREATE"]).then_some("a pattern");
        let last_keywords = closest.iter().filter_map(|keywords| keywords.last().copied());
        let alternatives = pattern.into_iter().chain(last_keywords).unique().collect_vec();
        let description = match alternatives.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => alternatives.concat(),
        };
        self.consume_tokens(&closest[0][..matched_count]);
        Err(self.make_expected_error(&description))
    }

    fn parse_host_command(&mut self, arguments: &mut Vec<Expr>) -> Result<Option<HostCommand>> {
        if let Some((_, command)) = NULLARY_COMMANDS.into_iter().find(|(keyword, _)| self.consume_token(keyword)) {
            self.consume_token("TRANSACTION");
            return Ok(Some(command));
        }
        let (command, path_keyword) = if self.consume_token("IMPORT") {
            (self.parse_import()?, "FROM")
        } else if self.consume_tokens(&["EXPORT", "DATABASE"]) {
            (HostCommand::ExportDatabase, "TO")
        } else if self.consume_token("EXPORT") {
            self.expect_token("(")?;
            let start = self.current_offset();
            self.parse_query()?;
            let query = self.source_text(self.span_from(start)).to_owned();
            self.expect_token(")")?;
            (HostCommand::Export { query }, "TO")
        } else if self.consume_token("BACKUP") {
            (HostCommand::Backup, "TO")
        } else {
            return Ok(None);
        };
        self.expect_token(path_keyword)?;
        arguments.push(self.parse_expression()?);
        Ok(Some(command))
    }

    fn parse_import(&mut self) -> Result<HostCommand> {
        Ok(if self.consume_token("NODES") {
            let mut labels = Vec::new();
            if self.is_token("(") {
                let node = self.parse_node_pattern()?;
                if node.properties.is_some()
                    || node.filter.is_some()
                    || !node.label_tests.is_empty()
                    || node.labels.iter().any(|alternatives| alternatives.len() > 1)
                {
                    return Err(self.make_error_at(node.span, "only labels are allowed here, as in `(:Label)`"));
                }
                labels = node.labels.concat();
            }
            HostCommand::ImportNodes { labels }
        } else if self.consume_token("EDGES") {
            HostCommand::ImportEdges { signature: self.is_token("(").then(|| self.parse_edge_signature()).transpose()? }
        } else if self.consume_token("DOCUMENTS") {
            HostCommand::ImportDocuments
        } else if self.consume_token("ALIASES") {
            HostCommand::ImportAliases
        } else if self.consume_token("ARTICLES") {
            HostCommand::ImportArticles
        } else if self.consume_token("CANDIDATES") {
            self.expect_token("FOR")?;
            HostCommand::ImportCandidates { extractor: self.parse_identifier("the extractor's name")?.text }
        } else if self.consume_token("DATABASE") {
            HostCommand::ImportDatabase
        } else {
            return Err(self.make_expected_error("NODES, EDGES, DOCUMENTS, ALIASES, ARTICLES, CANDIDATES or DATABASE"));
        })
    }

    fn parse_edge_signature(&mut self) -> Result<EdgeSignature> {
        let pattern = self.parse_pattern()?;
        let has_only_label = |node: &NodePattern| {
            node.properties.is_none()
                && node.filter.is_none()
                && node.label_tests.is_empty()
                && node.labels.iter().flatten().count() <= 1
        };
        if let [edge] = &pattern.edges[..]
            && let [edge_type] = &edge.types[..]
            && (edge.length.is_none()
                && edge.properties.is_none()
                && edge.filter.is_none()
                && edge.type_tests.is_empty())
            && pattern.nodes.iter().all(has_only_label)
        {
            let label = |node_index: usize| pattern.nodes[node_index].labels.concat().pop();
            let (source, target) =
                if edge.direction == EdgeDirection::Left { (label(1), label(0)) } else { (label(0), label(1)) };
            return Ok(EdgeSignature {
                source,
                edge_type: edge_type.clone(),
                target,
                directed: edge.direction != EdgeDirection::Either,
            });
        }
        Err(self.make_error_at(pattern.span, "expected one edge type between two labels, as in `(:A)-[:T]->(:B)`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Statement<String>> {
        let name = |parser: &mut CommandParser| parser.parse_name("a name");
        let commands = [&["BUILD", "TREE"][..], &["BUILD", "TABLE"], &["DROP", "TREE"]];
        let clause = EdgeClauseSyntax { keyword: "GUESS", has_from: false, has_top: true };
        parse_statement(text, &[clause], &commands.map(|keywords| CommandSyntax { keywords, parse: name }))
    }

    #[test]
    fn registered_commands_and_clauses_parse() {
        let statement = parse("build tree oak OPTIONS {height: 1}").unwrap();
        assert!(matches!(statement, Statement::Command { command: Command::Extension(name), .. } if name == "oak"));
        assert!(matches!(parse("GUESS (a)-[e]->(b) TOP 3 RETURN e").unwrap(), Statement::Query(..)));
    }

    #[test]
    fn errors_list_the_registered_keywords() {
        for (text, expected) in [
            ("BUILD HOUSE", "expected TREE or TABLE, found `HOUSE`"),
            ("DROP HOUSE", "expected INDEX, CONSTRAINT or TREE"),
            ("CREATE HOUSE", "expected a pattern, INDEX or CONSTRAINT"),
            ("OPTIONAL RETURN 1", "expected MATCH, GUESS or a subquery"),
            ("BIULD TREE oak", "Did you mean `BUILD`?"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.message().contains(expected), "{error}");
        }
    }

    #[test]
    fn syntax_error_reports_line_and_column() {
        let error = parse("MATCH (é)\nRETURN é +, 1").unwrap_err();
        assert_eq!(
            error.message(),
            "line 2, column 11: expected an expression, found `,`\n  RETURN é +, 1\n            ^"
        );
    }

    #[test]
    fn deep_nesting_is_rejected() {
        for text in ["(".repeat(50_000), "[".repeat(50_000), "1+".repeat(50_000), "NOT ".repeat(50_000)] {
            let error = parse(&format!("RETURN {text}1")).unwrap_err();
            assert!(error.message().contains("nested"), "{error}");
        }
    }
}

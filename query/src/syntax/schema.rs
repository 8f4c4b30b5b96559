//! The grammar of `CREATE` and `DROP` for indexes and constraints.

use itertools::Itertools;
use surmise_common::Result;

use super::command::{IndexTarget, SchemaCommand, SchemaKind};
use super::parser::Parser;

pub(super) const SCHEMA_COMMANDS: [&[&str]; 7] = [
    &["CREATE", "INDEX"],
    &["CREATE", "CONSTRAINT"],
    &["CREATE", "RANGE", "INDEX"],
    &["CREATE", "FULLTEXT", "INDEX"],
    &["CREATE", "VECTOR", "INDEX"],
    &["DROP", "INDEX"],
    &["DROP", "CONSTRAINT"],
];

/// A full-text index stores the position of a property in one byte.
const MAX_INDEXED_KEYS: usize = 256;

impl Parser<'_> {
    /// Accepts both `FOR (n:L) ON (n.key)` with `REQUIRE`, and the legacy `ON :L(key)` with `ASSERT`.
    pub fn parse_schema_command(&mut self) -> Result<SchemaCommand> {
        let create = self.is_token("CREATE");
        self.advance();
        let kinds = [
            ("CONSTRAINT", SchemaKind::UniqueConstraint),
            ("FULLTEXT", SchemaKind::FullText),
            ("VECTOR", SchemaKind::Vector),
        ];
        let kind =
            kinds.into_iter().find(|(keyword, _)| self.is_token(keyword)).map_or(SchemaKind::Range, |(_, kind)| kind);
        if !self.is_token("INDEX") && !self.is_token("CONSTRAINT") {
            self.advance();
        }
        self.advance();
        let has_name = self.is_name_at(0) && !["IF", "FOR", "ON"].iter().any(|keyword| self.is_token(keyword));
        let name = has_name.then(|| self.parse_identifier("a name")).transpose()?.map(|name| name.text);
        let condition: &[&str] = if create { &["IF", "NOT", "EXISTS"] } else { &["IF", "EXISTS"] };
        let mut conditional = self.consume_tokens(condition);
        let target = if has_name && !create { None } else { Some(self.parse_schema_target(kind)?) };
        conditional |= self.consume_tokens(condition);
        Ok(SchemaCommand { create, kind, name, target, conditional })
    }

    fn parse_schema_target(&mut self, kind: SchemaKind) -> Result<IndexTarget> {
        let is_constraint = kind == SchemaKind::UniqueConstraint;
        if !self.consume_token("ON") {
            self.expect_token("FOR")?;
        }
        let (start, is_short_form) = (self.current_offset(), self.consume_token(":"));
        let mut target = match is_short_form {
            true => {
                IndexTarget { is_edge: false, owners: vec![self.parse_identifier("a label")?.text], keys: Vec::new() }
            }
            false => self.parse_indexed_pattern()?,
        };
        if !(is_short_form || is_constraint && self.consume_token("ASSERT")) {
            self.expect_token(if is_constraint { "REQUIRE" } else { "ON" })?;
        }
        let closing_bracket =
            if self.consume_tokens(&["EACH", "["]) { Some("]") } else { self.consume_token("(").then_some(")") };
        target.keys = self.parse_comma_separated(match is_short_form {
            true => |parser| Ok(parser.parse_identifier("a property name")?.text),
            false => Self::parse_indexed_property,
        })?;
        closing_bracket.map_or(Ok(()), |bracket| self.expect_token(bracket))?;

        let error = match kind {
            SchemaKind::UniqueConstraint if target.is_edge || target.keys.len() > 1 => {
                "a constraint covers one property of nodes"
            }
            SchemaKind::Vector if target.keys.len() > 1 => "a vector index covers one property",
            SchemaKind::UniqueConstraint | SchemaKind::Range if target.owners.len() > 1 => {
                "expected one label or edge type"
            }
            _ if !target.keys.iter().all_unique() => "a property is listed twice",
            _ if target.keys.len() > MAX_INDEXED_KEYS => "an index covers at most 256 properties",
            SchemaKind::UniqueConstraint => {
                return self.expect_token("IS").and_then(|()| self.expect_token("UNIQUE")).map(|()| target);
            }
            _ => return Ok(target),
        };
        Err(self.make_error_at(self.span_from(start), error))
    }

    /// Parses `(n:Label)` or `()-[e:TYPE]-()`. The result has no keys.
    fn parse_indexed_pattern(&mut self) -> Result<IndexTarget> {
        let pattern = self.parse_pattern()?;
        let has_plain_nodes = pattern
            .nodes
            .iter()
            .all(|node| node.label_tests.is_empty() && node.properties.is_none() && node.filter.is_none());
        let labels = pattern.nodes.iter().flat_map(|node| &node.labels).collect_vec();
        let owners = match (&labels[..], &pattern.edges[..]) {
            ([labels], []) => labels.to_vec(),
            ([], [edge])
                if edge.type_tests.is_empty()
                    && edge.length.is_none()
                    && edge.properties.is_none()
                    && edge.filter.is_none() =>
            {
                edge.types.clone()
            }
            _ => Vec::new(),
        };
        if owners.is_empty() || !has_plain_nodes {
            return Err(self.make_error_at(pattern.span, "expected `(n:Label)` or `()-[e:TYPE]-()`"));
        }
        Ok(IndexTarget { is_edge: !pattern.edges.is_empty(), owners, keys: Vec::new() })
    }

    fn parse_indexed_property(&mut self) -> Result<String> {
        self.parse_identifier("a variable")?;
        self.expect_token(".")?;
        Ok(self.parse_identifier("a property name")?.text)
    }
}

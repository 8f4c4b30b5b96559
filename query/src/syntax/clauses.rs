//! The grammar of queries and their clauses.

use surmise_common::Result;

use super::ast::{
    Clause, ClauseKind, Decision, EdgeClauseSyntax, Expr, ExprKind, Identifier, InTransactions, OnError, ProcedureCall,
    Projection, Propose, Query, SortKey, SubqueryImports, UpdateItem, YieldItem,
};
use super::lexer::TokenKind;
use super::parser::Parser;

/// The keywords that an unknown clause is compared with, besides those of extensions.
const KEYWORDS: [&str; 29] = [
    "MATCH", "OPTIONAL", "WHERE", "RETURN", "WITH", "UNWIND", "CREATE", "MERGE", "SET", "REMOVE", "DELETE", "DETACH",
    "FOREACH", "CALL", "LOAD", "ACCEPT", "REJECT", "ORDER", "LIMIT", "UNION", "IMPORT", "EXPORT", "DROP", "BEGIN",
    "COMMIT", "ROLLBACK", "EXPLAIN", "UNREJECT", "SHOW",
];

impl Parser<'_> {
    pub fn parse_query(&mut self) -> Result<Query> {
        let mut query = Query { branches: vec![self.parse_clauses()?], distinct: false };
        while self.is_token("UNION") {
            let span = self.peek_token(0).span;
            self.advance();
            let distinct = self.consume_token("DISTINCT") || !self.consume_token("ALL");
            if query.branches.len() > 1 && distinct != query.distinct {
                let message = "UNION and UNION ALL cannot be mixed. Put one of them in CALL { }";
                return Err(span.to_error(self.text, "SyntaxError.InvalidClauseComposition", message));
            }
            query.distinct = distinct;
            query.branches.push(self.parse_clauses()?);
        }
        Ok(query)
    }

    fn parse_clauses(&mut self) -> Result<Vec<Clause>> {
        self.parse_nested(|parser| {
            let mut clauses = Vec::new();
            loop {
                let start = parser.current_offset();
                let kind = parser.parse_clause()?;
                clauses.push(Clause { kind, span: parser.span_from(start) });
                if parser.is_at_end() || [";", "}", ")", "UNION"].iter().any(|end| parser.is_token(end)) {
                    return Ok(clauses);
                }
            }
        })
    }

    fn parse_clause(&mut self) -> Result<ClauseKind> {
        let optional = self.consume_token("OPTIONAL");
        Ok(if self.consume_token("MATCH") {
            self.parse_match_body(optional)?
        } else if let Some(&syntax) = self.edge_clauses.iter().find(|syntax| self.is_token(syntax.keyword)) {
            self.advance();
            self.parse_propose(syntax, optional)?
        } else if self.is_token("CALL") && (self.is_token_at(1, "{") || self.is_token_at(1, "(")) {
            self.parse_call_subquery(optional)?
        } else if optional {
            let clauses: String = self.edge_clauses.iter().flat_map(|syntax| [", ", syntax.keyword]).collect();
            return Err(self.make_expected_error(&format!("MATCH{clauses} or a subquery")));
        } else if self.consume_token("RETURN") {
            ClauseKind::Return(self.parse_projection()?)
        } else if self.consume_token("WITH") {
            let mut projection = self.parse_projection()?;
            projection.filter = self.parse_expression_after("WHERE")?;
            ClauseKind::With(projection)
        } else if self.consume_token("UNWIND") {
            ClauseKind::Unwind { list: self.parse_expression()?, variable: self.parse_alias()? }
        } else if self.consume_token("CREATE") {
            ClauseKind::Create(self.parse_comma_separated(Self::parse_pattern)?)
        } else if self.consume_token("MERGE") {
            self.parse_merge()?
        } else if self.consume_token("SET") {
            ClauseKind::Update(self.parse_comma_separated(Self::parse_set_item)?)
        } else if self.consume_token("REMOVE") {
            ClauseKind::Update(self.parse_comma_separated(|parser| parser.parse_update_item(false))?)
        } else if self.is_token("DELETE") || self.is_token("DETACH") {
            let detach = self.consume_token("DETACH");
            self.expect_token("DELETE")?;
            ClauseKind::Delete { detach, targets: self.parse_comma_separated(Self::parse_expression)? }
        } else if self.consume_token("FOREACH") {
            self.parse_foreach()?
        } else if self.consume_token("CALL") {
            self.parse_procedure_call()?
        } else if self.consume_tokens(&["USING", "PERIODIC", "COMMIT"]) {
            // This older hint only served to save memory. The statement is one transaction.
            if matches!(self.peek_token(0).kind, TokenKind::Int(_)) {
                self.advance();
            }
            self.expect_token("LOAD")?;
            self.parse_load_csv()?
        } else if self.consume_token("SHOW") {
            self.parse_show()?
        } else if self.consume_token("LOAD") {
            self.parse_load_csv()?
        } else if let Some(decision) =
            Decision::ALL.into_iter().find(|decision| self.consume_token(decision.clause_name()))
        {
            ClauseKind::Decide { decision, edge: self.parse_expression()? }
        } else {
            return Err(self.make_expected_error_with_hint(
                "a clause such as MATCH or RETURN",
                &[&KEYWORDS[..], &self.extension_keywords].concat(),
            ));
        })
    }

    fn parse_alias(&mut self) -> Result<Identifier> {
        self.expect_token("AS")?;
        self.parse_identifier("a name")
    }

    fn parse_optional_alias(&mut self) -> Result<Option<Identifier>> {
        self.is_token("AS").then(|| self.parse_alias()).transpose()
    }

    fn parse_projection(&mut self) -> Result<Box<Projection>> {
        let distinct = self.consume_token("DISTINCT");
        let star = self.consume_token("*");
        let mut items = Vec::new();
        if !star || self.consume_token(",") {
            items =
                self.parse_comma_separated(|parser| Ok((parser.parse_expression()?, parser.parse_optional_alias()?)))?;
        }
        let mut order_by = Vec::new();
        if self.consume_token("ORDER") {
            self.expect_token("BY")?;
            order_by = self.parse_comma_separated(|parser| {
                let expr = parser.parse_expression()?;
                let ascending = parser.consume_token("ASC") || parser.consume_token("ASCENDING");
                let descending = !ascending && (parser.consume_token("DESC") || parser.consume_token("DESCENDING"));
                Ok(SortKey { expr, descending })
            })?;
        }
        let skip = self.parse_expression_after(if self.is_token("OFFSET") { "OFFSET" } else { "SKIP" })?;
        let limit = self.parse_expression_after("LIMIT")?;
        Ok(Box::new(Projection { distinct, star, items, order_by, skip, limit, filter: None }))
    }

    fn parse_merge(&mut self) -> Result<ClauseKind> {
        let pattern = self.parse_pattern()?;
        let (mut on_create, mut on_match) = (Vec::new(), Vec::new());
        while self.consume_token("ON") {
            let changes = if self.consume_token("CREATE") {
                &mut on_create
            } else {
                self.expect_token("MATCH").map(|()| &mut on_match)?
            };
            self.expect_token("SET")?;
            changes.extend(self.parse_comma_separated(Self::parse_set_item)?);
        }
        Ok(ClauseKind::Merge { pattern, on_create, on_match })
    }

    fn parse_set_item(&mut self) -> Result<UpdateItem> {
        self.parse_update_item(true)
    }

    /// Parses an item of `SET` if `is_set`, otherwise of `REMOVE`.
    fn parse_update_item(&mut self, is_set: bool) -> Result<UpdateItem> {
        let Expr { kind, span } = self.parse_nested(Self::parse_postfix_expression)?;
        let (target, key) = match kind {
            ExprKind::HasLabels(target, labels, tests)
                if labels.iter().all(|alternatives| alternatives.len() == 1)
                    && let Some(dynamic_labels) = tests.iter().map(|test| test.as_assignable().cloned()).collect() =>
            {
                return Ok(UpdateItem::Labels {
                    target: *target,
                    labels: labels.concat(),
                    dynamic_labels,
                    add: is_set,
                });
            }
            ExprKind::Property(target, key) => (*target, Expr { kind: ExprKind::Text(key), span }),
            ExprKind::Index(target, key) => (*target, *key),
            ExprKind::Variable(_) if is_set => {
                let replace = !self.consume_token("+=");
                if replace {
                    self.expect_token("=")?;
                }
                return Ok(UpdateItem::Properties {
                    target: Expr { kind, span },
                    map: self.parse_expression()?,
                    replace,
                });
            }
            _ => {
                return Err(
                    self.make_error_at(span, "expected a property such as `n.name`, or labels such as `n:Label`")
                );
            }
        };
        let value = is_set.then(|| self.expect_token("=").and_then(|()| self.parse_expression())).transpose()?;
        Ok(UpdateItem::Property { target, key, value })
    }

    fn parse_foreach(&mut self) -> Result<ClauseKind> {
        self.expect_token("(")?;
        let variable = self.parse_identifier("a variable")?;
        self.expect_token("IN")?;
        let list = self.parse_expression()?;
        self.expect_token("|")?;
        let body = self.parse_clauses()?;
        self.expect_token(")")?;
        Ok(ClauseKind::Foreach { variable, list, body })
    }

    fn parse_call_subquery(&mut self, optional: bool) -> Result<ClauseKind> {
        self.expect_token("CALL")?;
        let imports = if self.consume_tokens(&["(", "*", ")"]) {
            SubqueryImports::All
        } else if self.consume_token("(") {
            SubqueryImports::Named(
                self.parse_comma_separated_until(")", |parser| parser.parse_identifier("a variable"))?,
            )
        } else {
            SubqueryImports::LeadingWith
        };
        self.expect_token("{")?;
        let query = self.parse_query()?;
        self.expect_token("}")?;
        let in_transactions =
            self.consume_token("IN").then(|| self.parse_in_transactions().map(Box::new)).transpose()?;
        Ok(ClauseKind::Subquery { optional, imports, query, in_transactions })
    }

    fn parse_in_transactions(&mut self) -> Result<InTransactions> {
        // There is one writer, so concurrent transactions run in turn.
        if self.is_token_at(1, "CONCURRENT") {
            self.advance();
        }
        self.consume_token("CONCURRENT");
        self.expect_token("TRANSACTIONS")?;
        let mut clause = InTransactions::default();
        loop {
            if self.consume_token("OF") {
                clause.row_count = Some(self.parse_expression()?);
                if !self.consume_token("ROW") {
                    self.expect_token("ROWS")?;
                }
            } else if self.consume_tokens(&["ON", "ERROR"]) {
                let modes = [("CONTINUE", OnError::Continue), ("BREAK", OnError::Break), ("FAIL", OnError::Fail)];
                let mode = modes.into_iter().find(|(keyword, _)| self.consume_token(keyword));
                clause.on_error = mode.ok_or_else(|| self.make_expected_error("CONTINUE, BREAK or FAIL"))?.1;
            } else if self.consume_tokens(&["REPORT", "STATUS"]) {
                clause.status_variable = Some(self.parse_alias()?);
            } else {
                return Ok(clause);
            }
        }
    }

    fn parse_procedure_call(&mut self) -> Result<ClauseKind> {
        let start = self.current_offset();
        let name = Identifier { text: self.parse_qualified_name("a procedure")?, span: self.span_from(start) };
        let arguments = self
            .consume_token("(")
            .then(|| self.parse_comma_separated_until(")", Self::parse_expression))
            .transpose()?;
        self.parse_yield(name, arguments, false)
    }

    /// Desugars `SHOW [type] INDEXES` and `SHOW CONSTRAINTS` to procedure calls.
    fn parse_show(&mut self) -> Result<ClauseKind> {
        let span = self.peek_token(0).span;
        self.consume_token("ALL");
        let index_type = ["RANGE", "FULLTEXT", "VECTOR"].into_iter().find(|keyword| self.consume_token(keyword));
        let procedure = if self.consume_token("INDEXES") || self.consume_token("INDEX") {
            "db.indexes"
        } else if index_type.is_none() && (self.consume_token("CONSTRAINTS") || self.consume_token("CONSTRAINT")) {
            "db.constraints"
        } else {
            return Err(self.make_expected_error("INDEXES or CONSTRAINTS"));
        };
        let arguments =
            index_type.map(|name| Expr { kind: ExprKind::Text(name.to_owned()), span }).into_iter().collect();
        self.parse_yield(Identifier { text: procedure.to_owned(), span }, Some(arguments), true)
    }

    fn parse_yield(&mut self, name: Identifier, arguments: Option<Vec<Expr>>, is_show: bool) -> Result<ClauseKind> {
        let yield_all = self.consume_tokens(&["YIELD", "*"]);
        let (mut yields, mut filter) = (Vec::new(), None);
        if !yield_all && self.consume_token("YIELD") {
            yields = self.parse_comma_separated(|parser| {
                let column = parser.parse_identifier("a column")?;
                Ok(YieldItem { column: column.clone(), variable: parser.parse_optional_alias()?.unwrap_or(column) })
            })?;
        }
        if is_show || yield_all || !yields.is_empty() {
            filter = self.parse_expression_after("WHERE")?;
        }
        Ok(ClauseKind::Call(Box::new(ProcedureCall { name, arguments, yield_all, is_show, yields, filter })))
    }

    fn parse_load_csv(&mut self) -> Result<ClauseKind> {
        self.expect_token("CSV")?;
        let has_headers = self.consume_tokens(&["WITH", "HEADERS"]);
        self.expect_token("FROM")?;
        let (path, variable) = (self.parse_expression()?, self.parse_alias()?);
        let mut separator = None;
        if self.consume_token("FIELDTERMINATOR") {
            match &self.peek_token(0).kind {
                TokenKind::Text(text) if text.len() == 1 => separator = Some(text.as_bytes()[0]),
                _ => return Err(self.make_expected_error("a string of one ASCII character")),
            }
            self.advance();
        }
        Ok(ClauseKind::LoadCsv { has_headers, path, variable, separator })
    }

    fn parse_propose(&mut self, syntax: EdgeClauseSyntax, optional: bool) -> Result<ClauseKind> {
        let pattern = self.parse_pattern()?;
        let using =
            self.consume_token("USING").then(|| self.parse_identifier("a name")).transpose()?.map(|name| name.text);
        let text = if syntax.has_from { self.parse_expression_after("FROM")? } else { None };
        let filter = self.parse_expression_after("WHERE")?;
        let top = if syntax.has_top { self.parse_expression_after("TOP")? } else { None };
        Ok(ClauseKind::Propose(Box::new(Propose {
            keyword: syntax.keyword,
            optional,
            pattern,
            using,
            text,
            filter,
            top,
        })))
    }
}

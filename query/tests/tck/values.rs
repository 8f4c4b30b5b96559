//! The TCK's value notation. It has its own parser, so that the engine is not checked against itself.

use surmise_query::{Edge, Entries, Node, Path, Value};

pub fn parse_literal(text: &str) -> Result<Value, String> {
    let mut parser = ValueParser(text);
    parser.parse_value().filter(|_| parser.0.trim().is_empty()).ok_or_else(|| format!("cannot read the value {text}"))
}

/// Returns a string that is identical for values that the TCK considers equal.
pub fn to_canonical_string(value: &Value, sort_lists: bool) -> String {
    let mut value = value.clone();
    normalize_value(&mut value, sort_lists);
    value.to_string()
}

fn normalize_value(value: &mut Value, sort_lists: bool) {
    let entries = |entries: &mut Entries| {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.iter_mut().for_each(|(_, value)| normalize_value(value, sort_lists));
    };
    let node = |node: &mut Node| {
        node.labels.sort();
        entries(&mut node.properties);
    };
    match value {
        // Adding zero turns -0.0 into 0.0.
        Value::Float(float) => *float += 0.0,
        Value::List(items) => {
            items.iter_mut().for_each(|item| normalize_value(item, sort_lists));
            if sort_lists {
                items.sort_by_key(Value::to_string);
            }
        }
        // The TCK writes temporal values as strings.
        Value::Temporal(temporal) => *value = temporal.to_string().into(),
        Value::Map(map) => entries(map),
        Value::Node(inner) => node(inner),
        Value::Edge(edge) => entries(&mut edge.properties),
        Value::Path(path) => {
            path.nodes.iter_mut().for_each(node);
            path.edges.iter_mut().for_each(|edge| entries(&mut edge.properties));
        }
        _ => {}
    }
}

struct ValueParser<'a>(&'a str);

impl ValueParser<'_> {
    fn peek_token(&self, token: &str) -> bool {
        self.0.trim_start().starts_with(token)
    }

    fn consume_token(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn parse_word(&mut self) -> Option<String> {
        let quoted = self.consume_token("`").is_some();
        let text = if quoted { self.0 } else { self.0.trim_start() };
        let is_terminator = |c: char| if quoted { c == '`' } else { !c.is_alphanumeric() && !"_.+-".contains(c) };
        let (word, rest) = text.split_at(text.find(is_terminator).unwrap_or(text.len()));
        self.0 = if quoted { rest.get(1..)? } else { rest };
        Some(word.to_owned())
    }

    fn parse_delimited<T>(&mut self, open: &str, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.consume_token(open)?;
        let mut items = Vec::new();
        while self.consume_token(close).is_none() {
            if !items.is_empty() {
                self.consume_token(",")?;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn parse_value(&mut self) -> Option<Value> {
        Some(match self.0.trim_start().chars().next()? {
            '\'' => self.parse_string()?.into(),
            '[' if self.peek_token("[:") => Value::Edge(Box::new(self.parse_edge()?)),
            '[' => Value::List(self.parse_delimited("[", "]", Self::parse_value)?),
            '{' => Value::Map(self.parse_entries()?),
            '(' => Value::Node(Box::new(self.parse_node(0)?)),
            '<' => Value::Path(Box::new(self.parse_path()?)),
            _ => match self.parse_word()?.as_str() {
                "null" => Value::Null,
                boolean @ ("true" | "false") => Value::Bool(boolean == "true"),
                number => number.parse().map(Value::Int).or_else(|_| number.parse().map(Value::Float)).ok()?,
            },
        })
    }

    fn parse_string(&mut self) -> Option<String> {
        self.consume_token("'")?;
        let (mut text, mut chars) = (String::new(), self.0.chars());
        loop {
            match chars.next()? {
                '\'' => break,
                '\\' => text.push(match chars.next()? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    other => other,
                }),
                other => text.push(other),
            }
        }
        self.0 = chars.as_str();
        Some(text)
    }

    /// Parses a map. Returns no entries if the next token is not `{`.
    fn parse_entries(&mut self) -> Option<Entries> {
        if !self.peek_token("{") {
            return Some(Vec::new());
        }
        self.parse_delimited("{", "}", |parser| {
            Some((parser.parse_word()?.into(), parser.consume_token(":").and_then(|()| parser.parse_value())?))
        })
    }

    fn parse_node(&mut self, id: u32) -> Option<Node> {
        self.consume_token("(")?;
        let labels = std::iter::from_fn(|| self.consume_token(":").and_then(|()| self.parse_word())).collect();
        let properties = self.parse_entries()?;
        self.consume_token(")").map(|()| Node { id, labels, properties })
    }

    fn parse_edge(&mut self) -> Option<Edge> {
        self.consume_token("[:")?;
        let (edge_type, properties) = (self.parse_word()?, self.parse_entries()?);
        self.consume_token("]").map(|()| Edge { id: None, edge_type, source: 0, target: 0, properties })
    }

    fn parse_path(&mut self) -> Option<Path> {
        self.consume_token("<")?;
        let mut path = Path { nodes: vec![self.parse_node(0)?], edges: Vec::new() };
        while self.consume_token(">").is_none() {
            let (backwards, node_id) = (self.consume_token("<").is_some(), path.edges.len() as u32);
            self.consume_token("-")?;
            let (source, target) = if backwards { (node_id + 1, node_id) } else { (node_id, node_id + 1) };
            path.edges.push(Edge { source, target, ..self.parse_edge()? });
            self.consume_token(if backwards { "-" } else { "->" })?;
            path.nodes.push(self.parse_node(node_id + 1)?);
        }
        Some(path)
    }
}

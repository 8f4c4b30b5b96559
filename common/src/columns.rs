//! Matches the columns that a statement expects with the names in a table's header.

/// The names of the two endpoints of an edge, by priority. The names at one index form a pair.
const SOURCE_NAMES: [&str; 16] = [
    "source",
    ":start_id",
    "subject",
    "head",
    "source_id",
    "subject_id",
    "head_id",
    "x_index",
    "x_id",
    "from",
    "src",
    "node1",
    "protein1",
    "FromNodeId",
    "db_object_id",
    "sub",
];
const TARGET_NAMES: [&str; 16] = [
    "target",
    ":end_id",
    "object",
    "tail",
    "target_id",
    "object_id",
    "tail_id",
    "y_index",
    "y_id",
    "to",
    "dst",
    "node2",
    "protein2",
    "ToNodeId",
    "go_id",
    "obj",
];
/// The names of the type of an edge. Those after the first `OPTIONAL_TYPE_NAME_COUNT` are ordinary properties if the
/// statement gives the type.
const TYPE_NAMES: [&str; 13] = [
    "type",
    "metaedge",
    "predicate",
    "relation",
    ":type",
    "edge_type",
    "relation_type",
    "predicate_id",
    "relationship",
    "interaction",
    "rel",
    "qualifier",
    "pred",
];
const OPTIONAL_TYPE_NAME_COUNT: usize = 5;

/// A column that a statement expects.
#[derive(Clone, Copy)]
pub struct ColumnSpec<'a> {
    /// Accepted names, by priority. Case, spaces, `_`, `-` and a leading `#` are ignored. `:id` also matches
    /// `anything:ID`, which in upper case precedes all other names.
    pub names: &'a [&'a str],
    pub required: bool,
}

impl<'a> ColumnSpec<'a> {
    pub const fn required(names: &'a [&'a str]) -> Self {
        Self { names, required: true }
    }

    /// Returns the source, type and target columns of a table of edges.
    pub const fn for_edges(is_type_required: bool) -> [Self; 3] {
        let type_name_count = if is_type_required { TYPE_NAMES.len() } else { OPTIONAL_TYPE_NAME_COUNT };
        let type_names: &'static [&'static str] = &TYPE_NAMES;
        [
            Self::required(&SOURCE_NAMES),
            Self { names: type_names.split_at(type_name_count).0, required: is_type_required },
            Self::required(&TARGET_NAMES),
        ]
    }

    pub const fn optional(names: &'a [&'a str]) -> Self {
        Self { names, required: false }
    }

    /// Returns whether this is the source column of [`Self::for_edges`].
    pub fn is_edge_source(&self) -> bool {
        self.names == SOURCE_NAMES
    }

    /// Returns the index in `column_names` of the accepted name with the highest priority.
    pub fn find_index(&self, column_names: &[String]) -> Option<usize> {
        let is_reserved = |column_name: &String| {
            let annotation = ColumnAnnotation::parse(column_name).filter(ColumnAnnotation::is_reserved);
            annotation.is_some_and(|annotation| self.names.iter().any(|name| annotation.matches_name(name)))
        };
        let find_name = |name: &&str| find_column(column_names, name);
        // An endpoint goes with the other name of its pair: beside `subject` and `object`, `source` is a property.
        let find_paired = || {
            let pair_index = (0..SOURCE_NAMES.len()).find(|&index| {
                find_name(&SOURCE_NAMES[index]).is_some() && find_name(&TARGET_NAMES[index]).is_some()
            })?;
            match self.names {
                names if names == SOURCE_NAMES || names == TARGET_NAMES => find_name(&names[pair_index]),
                ["type", ..] if SOURCE_NAMES[pair_index] == "subject" => find_name(&"predicate"),
                _ => None,
            }
        };
        let is_paired = matches!(self.names, ["source" | "target" | "type", _, ..]);
        (column_names.iter().position(is_reserved))
            .or_else(|| is_paired.then(find_paired)?)
            .or_else(|| self.names.iter().find_map(find_name))
    }
}

fn find_column(column_names: &[String], name: &str) -> Option<usize> {
    column_names.iter().position(|column_name| {
        iter_significant_chars(column_name).eq(iter_significant_chars(name))
            || name.starts_with(':')
                && ColumnAnnotation::parse(column_name).is_some_and(|found| found.matches_name(name))
    })
}

fn iter_significant_chars(name: &str) -> impl Iterator<Item = char> {
    let name = name.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(name);
    name.chars().filter(|&c| !(c.is_whitespace() || c == '_' || c == '-')).flat_map(char::to_lowercase)
}

/// Returns `name` without the differences that column matching ignores.
pub fn normalize_column_name(name: &str) -> String {
    iter_significant_chars(name).collect()
}

/// A column name in Neo4j's import format: `name:type[](group){options}`, where only the type is required.
pub struct ColumnAnnotation<'a> {
    pub name: &'a str,
    pub type_name: &'a str,
    pub is_array: bool,
    /// The id space.
    pub group: Option<&'a str>,
    /// The text between the braces.
    pub options: &'a str,
}

impl<'a> ColumnAnnotation<'a> {
    /// Returns `None` unless `column_name` has that form. The type is not validated.
    pub fn parse(column_name: &'a str) -> Option<Self> {
        let (mut rest, mut group, mut options, mut is_array) = (column_name, None, None, false);
        loop {
            let split_suffix = |open: char, close: char| rest.strip_suffix(close)?.rsplit_once(open);
            if let (None, Some((prefix, content))) = (options, split_suffix('{', '}')) {
                (rest, options) = (prefix.trim_end(), Some(content));
            } else if let (None, Some((prefix, content))) = (group, split_suffix('(', ')')) {
                (rest, group) = (prefix.trim_end(), Some(content));
            } else if let (false, Some(prefix)) = (is_array, rest.strip_suffix("[]")) {
                (rest, is_array) = (prefix, true);
            } else {
                break;
            }
        }
        let (name, type_name) = rest.rsplit_once(':')?;
        match name.rsplit_once(':') {
            // The type of an endpoint has no meaning.
            Some((name, type_name @ ("START_ID" | "END_ID"))) => Some((name, type_name)),
            _ => Some((name, type_name.trim_start())),
        }
        .filter(|(_, type_name)| type_name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_'))
        .map(|(name, type_name)| Self {
            name,
            type_name,
            is_array,
            group,
            options: options.unwrap_or_default(),
        })
    }

    /// Returns whether the type is spelled as Neo4j's reserved ones are, unlike a prefixed name such as `rdfs:label`.
    pub fn is_reserved(&self) -> bool {
        self.name.is_empty() || !self.type_name.contains(char::is_lowercase)
    }

    /// Returns whether `name` is `:` and this type.
    pub fn matches_name(&self, name: &str) -> bool {
        name.strip_prefix(':').is_some_and(|type_name| type_name.eq_ignore_ascii_case(self.type_name))
    }

    /// Returns the value of the option `key`.
    pub fn get_option(&self, key: &str) -> Option<&'a str> {
        let mut entries = self.options.split(',').filter_map(|entry| entry.split_once(':'));
        entries
            .find(|(found, _)| found.trim().eq_ignore_ascii_case(key))
            .map(|(_, value)| value.trim().trim_matches(['\'', '"']))
    }
}

/// Returns the header that a table of edges lacks, if `first_row` is a triple or a pair and `are_nodes` accepts its
/// source and target ids.
pub fn infer_edge_header(
    first_row: &[String],
    is_type_required: bool,
    are_nodes: impl FnOnce(&str, &str) -> bool,
) -> Option<Vec<String>> {
    let (source, target, column_names) = match first_row {
        [source, _, target] => (source, target, &["source", "type", "target"][..]),
        [source, target] if !is_type_required => (source, target, &["source", "target"][..]),
        _ => return None,
    };
    are_nodes(source, target).then(|| column_names.iter().map(ToString::to_string).collect())
}

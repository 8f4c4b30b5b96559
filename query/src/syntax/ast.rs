//! The syntax tree of queries.

use super::command::Command;
use super::span::Span;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Statement<C> {
    Query(ExecutionMode, Query),
    /// `arguments` are the expressions that the command's documentation lists, in order.
    Command {
        command: Command<C>,
        arguments: Vec<Expr>,
        options: Option<Expr>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExecutionMode {
    Run,
    Explain,
    Profile,
}

/// One list of clauses, or several joined by `UNION`.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub branches: Vec<Vec<Clause>>,
    pub distinct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub kind: ClauseKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClauseKind {
    Match {
        optional: bool,
        patterns: Vec<Pattern>,
        filter: Option<Expr>,
    },
    Unwind {
        list: Expr,
        variable: Identifier,
    },
    With(Box<Projection>),
    Return(Box<Projection>),
    Create(Vec<Pattern>),
    Merge {
        pattern: Pattern,
        on_create: Vec<UpdateItem>,
        on_match: Vec<UpdateItem>,
    },
    /// `SET` or `REMOVE`.
    Update(Vec<UpdateItem>),
    Delete {
        detach: bool,
        targets: Vec<Expr>,
    },
    Foreach {
        variable: Identifier,
        list: Expr,
        body: Vec<Clause>,
    },
    Call(Box<ProcedureCall>),
    Subquery {
        optional: bool,
        imports: SubqueryImports,
        query: Query,
        in_transactions: Option<Box<InTransactions>>,
    },
    LoadCsv {
        has_headers: bool,
        path: Expr,
        variable: Identifier,
        separator: Option<u8>,
    },
    Propose(Box<Propose>),
    /// `ACCEPT`, `REJECT` or `UNREJECT`.
    Decide {
        decision: Decision,
        edge: Expr,
    },
}

/// The outer variables that are visible inside `CALL { }`.
#[derive(Clone, Debug, PartialEq)]
pub enum SubqueryImports {
    LeadingWith,
    All,
    Named(Vec<Identifier>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    pub distinct: bool,
    pub star: bool,
    pub items: Vec<(Expr, Option<Identifier>)>,
    pub order_by: Vec<SortKey<Expr>>,
    pub skip: Option<Expr>,
    pub limit: Option<Expr>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UpdateItem {
    /// `value` is `None` for `REMOVE`.
    Property {
        target: Expr,
        key: Expr,
        value: Option<Expr>,
    },
    Properties {
        target: Expr,
        map: Expr,
        replace: bool,
    },
    Labels {
        target: Expr,
        labels: Vec<String>,
        dynamic_labels: Vec<Expr>,
        add: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcedureCall {
    pub name: Identifier,
    /// `None` without parentheses: the arguments are then the parameters of the same names.
    pub arguments: Option<Vec<Expr>>,
    pub yield_all: bool,
    /// Whether it was written as `SHOW`, which may yield all its columns inside a query too.
    pub is_show: bool,
    /// Each yielded column, and the variable that it is bound to.
    pub yields: Vec<YieldItem>,
    pub filter: Option<Expr>,
}

/// The grammar of a clause that proposes edges: `KEYWORD pattern [USING name] [FROM text] [WHERE condition] [TOP k]`.
#[derive(Clone, Copy, Debug)]
pub struct EdgeClauseSyntax {
    /// In upper case.
    pub keyword: &'static str,
    pub has_from: bool,
    pub has_top: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Propose {
    /// The keyword of the registered clause.
    pub keyword: &'static str,
    pub optional: bool,
    pub pattern: Pattern,
    pub using: Option<String>,
    pub text: Option<Expr>,
    pub filter: Option<Expr>,
    pub top: Option<Expr>,
}

/// `nodes` has one more element than `edges`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub variable: Option<Identifier>,
    pub shortest: Option<ShortestPathMode>,
    pub nodes: Vec<NodePattern>,
    pub edges: Vec<EdgePattern>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShortestPathMode {
    One,
    All,
}

/// A label predicate in conjunctive normal form: a node must have one label of each inner list.
pub type Labels = Vec<Vec<String>>;

/// A predicate on the labels of a node or the type of an edge.
#[derive(Clone, Debug, PartialEq)]
pub enum LabelExpr {
    Name(String),
    /// `%`: any label.
    Wildcard,
    /// `$(names)`, `$all(names)` or `$any(names)`.
    Dynamic {
        names: Expr,
        matches_any: bool,
    },
    Not(Box<LabelExpr>),
    All(Vec<LabelExpr>),
    Any(Vec<LabelExpr>),
}

impl LabelExpr {
    /// Returns the `names` of a dynamic label that can be written to a node or an edge.
    pub fn as_assignable(&self) -> Option<&Expr> {
        if let Self::Dynamic { names, matches_any: false } = self { Some(names) } else { None }
    }

    fn collect_expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Name(_) | Self::Wildcard => Vec::new(),
            Self::Dynamic { names, .. } => vec![names],
            Self::Not(operand) => operand.collect_expressions(),
            Self::All(operands) | Self::Any(operands) => operands.iter().flat_map(Self::collect_expressions).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePattern {
    pub variable: Option<Identifier>,
    pub labels: Labels,
    /// The conjuncts of its label expression that `labels` cannot express.
    pub label_tests: Vec<LabelExpr>,
    pub properties: Option<Expr>,
    pub filter: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EdgePattern {
    pub variable: Option<Identifier>,
    pub types: Vec<String>,
    /// The conjuncts of its type expression that `types` cannot express.
    pub type_tests: Vec<LabelExpr>,
    /// For a quantified path pattern, the pattern that repeats. `length` then counts repetitions.
    pub repeated: Option<Box<RepeatedPattern>>,
    pub direction: EdgeDirection,
    pub length: Option<LengthRange>,
    pub properties: Option<Expr>,
    pub filter: Option<Expr>,
    pub span: Span,
}

/// The content of the parentheses in `((a)-[r]->(b) WHERE filter){1,3}`.
#[derive(Clone, Debug, PartialEq)]
pub struct RepeatedPattern {
    pub pattern: Pattern,
    pub filter: Option<Expr>,
}

/// The direction of an edge pattern, read from left to right.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EdgeDirection {
    Right,
    Left,
    #[default]
    Either,
}

impl EdgeDirection {
    pub fn reversed(self) -> Self {
        match self {
            Self::Right => Self::Left,
            Self::Left => Self::Right,
            Self::Either => Self::Either,
        }
    }
}

/// The bounds of a variable-length edge, inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LengthRange {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Parameter(String),
    Variable(String),
    List(Vec<Expr>),
    Map(Vec<(String, Expr)>),
    /// `base {.*, key: value}`. The forms `.key` and `variable` are desugared into `entries`.
    MapProjection {
        base: Box<Expr>,
        all_properties: bool,
        entries: Vec<(String, Expr)>,
    },
    Property(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>),
    HasLabels(Box<Expr>, Labels, Vec<LabelExpr>),
    Unary(UnaryOperator, Box<Expr>),
    Binary(BinaryOperator, Box<Expr>, Box<Expr>),
    Logic(BooleanOperator, Vec<Expr>),
    /// The name is in lower case. `count(*)` has no arguments.
    Function {
        name: String,
        distinct: bool,
        arguments: Vec<Expr>,
    },
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        else_branch: Option<Box<Expr>>,
    },
    Comprehension {
        variable: String,
        list: Box<Expr>,
        filter: Option<Box<Expr>>,
        map: Option<Box<Expr>>,
    },
    Quantifier {
        quantifier: Quantifier,
        variable: String,
        list: Box<Expr>,
        predicate: Box<Expr>,
    },
    Reduce {
        accumulator: String,
        initial: Box<Expr>,
        variable: String,
        list: Box<Expr>,
        step: Box<Expr>,
    },
    Pattern(Box<Pattern>),
    PatternComprehension {
        pattern: Box<Pattern>,
        filter: Option<Box<Expr>>,
        map: Box<Expr>,
    },
    Subquery(SubqueryKind, Query),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnaryOperator {
    Not,
    Minus,
    Plus,
    IsNull,
    IsNotNull,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryOperator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    StartsWith,
    EndsWith,
    Contains,
    /// `=~`: the regular expression on the right matches the entire string on the left.
    Matches,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BooleanOperator {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantifier {
    All,
    Any,
    None,
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SubqueryKind {
    Exists,
    Count,
    Collect,
}

impl Expr {
    /// Returns the direct subexpressions, excluding those in patterns and subqueries.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Null | Bool(_) | Int(_) | Float(_) | Text(_) | Parameter(_) | Variable(_) => Vec::new(),
            Pattern(_) | PatternComprehension { .. } | Subquery(..) => Vec::new(),
            List(items) | Logic(_, items) | Function { arguments: items, .. } => items.iter().collect(),
            Map(entries) => entries.iter().map(|(_, value)| value).collect(),
            MapProjection { base, entries, .. } => entries.iter().map(|(_, value)| value).chain([&**base]).collect(),
            Property(inner, _) | Unary(_, inner) => vec![inner],
            HasLabels(inner, _, tests) => {
                tests.iter().flat_map(LabelExpr::collect_expressions).chain([&**inner]).collect()
            }
            Index(a, b) | Binary(_, a, b) | Quantifier { list: a, predicate: b, .. } => vec![a, b],
            Slice(list, a, b) | Comprehension { list, filter: a, map: b, .. } => {
                [Some(&**list), a.as_deref(), b.as_deref()].into_iter().flatten().collect()
            }
            Case { subject, branches, else_branch: otherwise } => {
                let branches = branches.iter().flat_map(|(test, value)| [test, value]);
                subject.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            Reduce { initial: start, list, step, .. } => vec![start, list, step],
        }
    }
}

/// A clause that records a decision on an edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Accept,
    Reject,
    Unreject,
}

impl Decision {
    pub const ALL: [Self; 3] = [Self::Accept, Self::Reject, Self::Unreject];

    /// Returns the clause's name as shown in query plans.
    pub fn clause_name(self) -> &'static str {
        ["Accept", "Reject", "Unreject"][self as usize]
    }
}

/// An item of `ORDER BY`, before or after binding.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey<E> {
    pub expr: E,
    pub descending: bool,
}

/// `column [AS variable]` after `YIELD`.
#[derive(Clone, Debug, PartialEq)]
pub struct YieldItem {
    pub column: Identifier,
    pub variable: Identifier,
}

/// `IN TRANSACTIONS [OF n ROWS] [ON ERROR ...] [REPORT STATUS AS name]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InTransactions {
    pub row_count: Option<Expr>,
    pub on_error: OnError,
    pub status_variable: Option<Identifier>,
}

/// What follows a failed transaction of [`InTransactions`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnError {
    #[default]
    Fail,
    Continue,
    Break,
}

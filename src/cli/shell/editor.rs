//! The line editor's helper: input validation, syntax highlighting and tab completion.

use std::borrow::Cow;

use console::Style;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};
use surmise_query::is_complete;

use super::{commands, help};
use crate::Database;
use crate::cli::language::{Completion, TokenKind, complete_statement, tokenize};

pub(super) struct EditorHelper {
    pub database: Database,
}

impl Helper for EditorHelper {}

impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut rest = context.input();
        while let Some((_, after)) = commands::split_command(rest) {
            rest = after;
        }
        Ok(if is_complete(rest) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, line: &'l str, _cursor: usize) -> Cow<'l, str> {
        if commands::split_command(line).is_some() {
            return line.into();
        }
        tokenize(line).iter().map(|token| get_token_style(token.kind).apply_to(token.text).to_string()).collect()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        get_token_style(TokenKind::Comment).apply_to(hint).to_string().into()
    }

    fn highlight_char(&self, _line: &str, _cursor: usize, change: CmdKind) -> bool {
        change != CmdKind::MoveCursor
    }
}

fn get_token_style(kind: TokenKind) -> Style {
    match kind {
        TokenKind::Keyword => Style::new().blue().bold(),
        TokenKind::Label => Style::new().cyan(),
        TokenKind::Text => Style::new().green(),
        TokenKind::Number | TokenKind::Parameter => Style::new().magenta(),
        TokenKind::Comment => Style::new().dim(),
        TokenKind::Name | TokenKind::Space | TokenKind::Symbol => Style::new(),
    }
}

/// Shown on an empty continuation line, to explain why the statement has not run yet.
pub(super) struct ContinuationHint;

impl Hint for ContinuationHint {
    fn display(&self) -> &str {
        "go on, or end with ;"
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for EditorHelper {
    type Hint = ContinuationHint;

    fn hint(&self, line: &str, cursor: usize, _context: &Context<'_>) -> Option<ContinuationHint> {
        (cursor == line.len() && line.ends_with('\n') && !is_complete(line)).then_some(ContinuationHint)
    }
}

impl Completer for EditorHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _context: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let prefix = &line[..cursor];
        let completion = match prefix.starts_with('.') {
            true => Ok(complete_command(prefix)),
            false => complete_statement(prefix, &mut self.database.connect()),
        };
        match completion {
            Ok(Completion::Path) => complete_path(line, cursor),
            Ok(Completion::Words { typed, choices }) => {
                let to_pair = |choice: String| Pair { display: choice.clone(), replacement: choice };
                Ok((cursor - typed.len(), choices.into_iter().map(to_pair).collect()))
            }
            // A read error is ignored here, because the next statement reports it.
            Err(_) => Ok((cursor, Vec::new())),
        }
    }
}

/// Completes a file path. Inside a string literal, a completed file name includes the closing quote.
fn complete_path(line: &str, cursor: usize) -> rustyline::Result<(usize, Vec<Pair>)> {
    let (start, mut paths) = FilenameCompleter::new().complete_path(line, cursor)?;
    let quote = line[..start].chars().last().filter(|quote| "'\"".contains(*quote) && cursor == line.len());
    for path in paths.iter_mut().filter(|path| !path.replacement.ends_with(std::path::MAIN_SEPARATOR)) {
        path.replacement.extend(quote);
    }
    Ok((start, paths))
}

fn complete_command(prefix: &str) -> Completion<'_> {
    let (typed, mut choices) = match prefix.split_once(' ') {
        None => (prefix, commands::list_command_names().map(String::from).collect()),
        Some((".help", typed)) => (typed, help::list_topics().map(|topic| topic.name.to_lowercase()).collect()),
        Some((".format", typed)) => (typed, commands::list_format_names()),
        Some((".read", _)) => return Completion::Path,
        Some((_, typed)) => (typed, Vec::new()),
    };
    choices.retain(|choice| choice.starts_with(&typed.to_lowercase()));
    Completion::Words { typed, choices }
}

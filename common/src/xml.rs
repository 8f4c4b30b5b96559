//! Streams an XML file as records: the caller chooses the elements whose content is read into a tree.
//!
//! A tree is three flat buffers that every record reuses, so reading allocates nothing once they have grown.

use std::borrow::Cow;
use std::io::BufRead;
use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesStart, Event};

use crate::{Error, ReadPosition, Result, TrackedReader};

/// Bounds the recursion of the callers that walk a tree.
const MAX_DEPTH: usize = 128;

struct TreeNode {
    /// Ranges of [`Tree::tags`].
    name: Range<usize>,
    attributes: Range<usize>,
    /// The range of [`Tree::text`] that lies within the element.
    text: Range<usize>,
    /// The index after the element's last descendant.
    end_index: usize,
}

#[derive(Default)]
struct Tree {
    /// In document order.
    nodes: Vec<TreeNode>,
    tags: String,
    text: String,
}

impl Tree {
    fn push_element(&mut self, tag: &BytesStart) {
        let mut push_tag_part = |part: &str| {
            self.tags.push_str(part);
            self.tags.len() - part.len()..self.tags.len()
        };
        let (name, attributes) = (push_tag_part(tag.local_name().as_ref()), push_tag_part(tag.attributes_raw()));
        let (text, end_index) = (self.text.len()..self.text.len(), self.nodes.len() + 1);
        self.nodes.push(TreeNode { name, attributes, text, end_index });
    }

    fn close_element(&mut self, index: usize) {
        (self.nodes[index].text.end, self.nodes[index].end_index) = (self.text.len(), self.nodes.len());
    }
}

/// A pull parser. Its errors begin with the line number.
pub struct XmlReader<'a> {
    reader: quick_xml::Reader<TrackedReader<'a>>,
    position: &'a ReadPosition,
    buffer: Vec<u8>,
    tree: Tree,
    /// The names of the open elements, outside any record.
    ancestors: Vec<String>,
}

impl<'a> XmlReader<'a> {
    /// `input` must be UTF-8.
    pub fn new(input: &'a mut dyn BufRead, position: &'a ReadPosition) -> Self {
        let mut reader = quick_xml::Reader::from_reader(position.track(input));
        reader.config_mut().expand_empty_elements = true;
        Self { reader, position, buffer: Vec::new(), tree: Tree::default(), ancestors: Vec::new() }
    }

    /// Advances to the next start tag, and returns its element without content. Returns `None` at end of input.
    pub fn read_start_tag(&mut self) -> Result<Option<XmlElement<'_>>> {
        loop {
            self.buffer.clear();
            self.position.start_record();
            let event = self.reader.read_event_into(&mut self.buffer);
            match event.map_err(|error| convert_error(self.position, error))? {
                Event::Start(_) if self.ancestors.len() == MAX_DEPTH => return Err(depth_error(self.position)),
                Event::Start(tag) => {
                    self.tree.nodes.clear();
                    self.tree.tags.clear();
                    self.tree.text.clear();
                    self.tree.push_element(&tag);
                    self.ancestors.push(tag.local_name().as_ref().to_owned());
                    return Ok(Some(XmlElement { tree: &self.tree, index: 0 }));
                }
                Event::End(_) => _ = self.ancestors.pop(),
                Event::Text(text) if self.ancestors.is_empty() && !text.xml10_content().trim().is_empty() => {
                    return Err(syntax_error(self.position, "there is text outside the root element"));
                }
                Event::Eof if self.ancestors.is_empty() => return Ok(None),
                Event::Eof => return Err(self.make_truncation_error()),
                _ => {}
            }
        }
    }

    /// Reads the content of the element that [`Self::read_start_tag`] last returned. Descendants whose names are in
    /// `skipped_names` are left out.
    pub fn read_content(&mut self, skipped_names: &[&str]) -> Result<XmlElement<'_>> {
        let (mut open_indexes, mut skipped_depth) = (vec![0], 0);
        while let Some(&parent_index) = open_indexes.last() {
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer);
            match event.map_err(|error| convert_error(self.position, error))? {
                Event::Eof => return Err(self.make_truncation_error()),
                Event::Start(tag) if skipped_depth > 0 || skipped_names.contains(&tag.local_name().as_ref()) => {
                    skipped_depth += 1;
                }
                Event::End(_) if skipped_depth > 0 => skipped_depth -= 1,
                _ if skipped_depth > 0 => {}
                Event::Start(_) if open_indexes.len() == MAX_DEPTH => return Err(depth_error(self.position)),
                Event::Start(tag) => {
                    open_indexes.push(self.tree.nodes.len());
                    self.tree.push_element(&tag);
                }
                Event::End(_) => {
                    self.tree.close_element(parent_index);
                    open_indexes.pop();
                }
                Event::Text(text) => self.tree.text.push_str(&text.xml10_content()),
                Event::CData(text) => self.tree.text.push_str(&text.xml10_content()),
                Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                    (Ok(Some(character)), _) => self.tree.text.push(character),
                    (_, Some(text)) => self.tree.text.push_str(text),
                    _ => return Err(syntax_error(self.position, &format!("unknown entity `&{};`", &*name))),
                },
                _ => {}
            }
        }
        self.ancestors.pop();
        Ok(XmlElement { tree: &self.tree, index: 0 })
    }

    fn make_truncation_error(&self) -> Error {
        syntax_error(self.position, &format!("it ends inside <{}>", self.ancestors.last().map_or("", String::as_str)))
    }
}

fn syntax_error(position: &ReadPosition, cause: &str) -> Error {
    position.locate_error(Error::data(format!("this is not well-formed XML: {cause}")))
}

fn depth_error(position: &ReadPosition) -> Error {
    syntax_error(position, "its elements nest too deeply")
}

fn convert_error(position: &ReadPosition, error: quick_xml::Error) -> Error {
    match error {
        quick_xml::Error::Io(error) => {
            let own_error = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()).cloned();
            position.locate_error(own_error.unwrap_or_else(|| Error::data(error.to_string())))
        }
        quick_xml::Error::Encoding(_) => position.locate_error(Error::data(
            "this is not UTF-8. Save the file as UTF-8, or add OPTIONS {encoding: 'windows-1252'}",
        )),
        other => syntax_error(position, &other.to_string()),
    }
}

/// An element of the current record.
#[derive(Clone, Copy)]
pub struct XmlElement<'a> {
    tree: &'a Tree,
    index: usize,
}

/// A part of an element's content.
pub enum XmlContent<'a> {
    /// Text between the children.
    Text(&'a str),
    /// A child.
    Element(XmlElement<'a>),
}

impl<'a> XmlElement<'a> {
    fn node(self) -> &'a TreeNode {
        &self.tree.nodes[self.index]
    }

    /// Returns the name without its namespace prefix.
    pub fn name(self) -> &'a str {
        &self.tree.tags[self.node().name.clone()]
    }

    /// Returns all the text within the element, including that of its descendants.
    pub fn text(self) -> &'a str {
        &self.tree.text[self.node().text.clone()]
    }

    /// Returns the unescaped value of the attribute `name`.
    pub fn get_attribute(self, name: &str) -> Option<Cow<'a, str>> {
        let mut attributes = Attributes::new(&self.tree.tags[self.node().attributes.clone()], 0);
        let attribute = attributes.with_checks(false).map_while(Result::ok).find(|found| found.key.as_ref() == name)?;
        attribute.normalized_value(XmlVersion::Implicit1_0).ok()
    }

    /// Returns whether the attribute `name` has one of `values`.
    pub fn has_attribute(self, name: &str, values: &[&str]) -> bool {
        self.get_attribute(name).is_some_and(|value| values.contains(&&*value))
    }

    /// Iterates over the child elements.
    pub fn iter_children(self) -> impl Iterator<Item = Self> {
        let get_child = move |index: usize| (index < self.node().end_index).then_some(Self { index, ..self });
        std::iter::successors(get_child(self.index + 1), move |child| get_child(child.node().end_index))
    }

    /// Iterates over the children named `name`.
    pub fn find_children(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.iter_children().filter(move |child| child.name() == name)
    }

    /// Iterates over the descendants named `name`, in document order.
    pub fn find_descendants(self, name: &'static str) -> impl Iterator<Item = Self> {
        let descendants = (self.index + 1..self.node().end_index).map(move |index| Self { index, ..self });
        descendants.filter(move |descendant| descendant.name() == name)
    }

    /// Follows the first child with each of `names` in turn.
    pub fn find_path(self, names: &[&'static str]) -> Option<Self> {
        names.iter().try_fold(self, |element, name| element.find_children(name).next())
    }

    /// Returns the text at [`Self::find_path`], or the empty string.
    pub fn get_path_text(self, names: &[&'static str]) -> &'a str {
        self.find_path(names).map_or("", Self::text)
    }

    /// Iterates over the children and the text around them.
    pub fn iter_content(self) -> impl Iterator<Item = XmlContent<'a>> {
        let Range { mut start, end } = self.node().text;
        self.iter_children().map(Some).chain([None]).flat_map(move |child| {
            let child_range = child.map_or(end..end, |child| child.node().text.clone());
            let text = &self.tree.text[std::mem::replace(&mut start, child_range.end)..child_range.start];
            std::iter::once(XmlContent::Text(text)).chain(child.map(XmlContent::Element))
        })
    }
}

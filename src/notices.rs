//! Collects the notices that a statement emits.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Observer;

/// Records a statement's notices, and forwards every event to `delegate`, the connection's observer.
pub(crate) struct NoticeCollector {
    messages: Mutex<Vec<String>>,
    delegate: Option<Arc<dyn Observer>>,
}

impl NoticeCollector {
    pub fn new(delegate: Option<Arc<dyn Observer>>) -> Self {
        Self { messages: Mutex::default(), delegate }
    }

    pub fn take_messages(&self) -> Vec<String> {
        std::mem::take(&mut self.messages.lock())
    }
}

impl Observer for NoticeCollector {
    fn notice(&self, message: &str) {
        self.messages.lock().push(message.to_owned());
        self.delegate.iter().for_each(|delegate| delegate.notice(message));
    }

    fn task_started(&self, name: &str, total: Option<u64>) {
        self.delegate.iter().for_each(|delegate| delegate.task_started(name, total));
    }

    fn task_advanced(&self, steps: u64) {
        self.delegate.iter().for_each(|delegate| delegate.task_advanced(steps));
    }

    fn task_ended(&self) {
        self.delegate.iter().for_each(|delegate| delegate.task_ended());
    }
}

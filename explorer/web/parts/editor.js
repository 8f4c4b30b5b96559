// The query editor, on CodeJar. The server computes syntax highlighting and completions, as for the shell.

import { callApi } from "../api.js";
import { createElement, setChildren } from "../dom.js";
import { CodeJar } from "../vendor/codejar.js";

const MAX_COMPLETIONS = 40;

function findCommonPrefix(words) {
  const [first, last] = [words[0], words.at(-1)].map((word) => [...word]);
  const length = first.findIndex((character, index) => character !== last[index]);
  return (length < 0 ? first : first.slice(0, length)).join("");
}

export function createQueryEditor(onRun) {
  const input = createElement("div.editor", { role: "textbox", ariaLabel: "Query", ariaMultiLine: "true" });
  const completionList = createElement("div.completions");

  async function highlightSyntax() {
    const text = input.textContent;
    const { tokens } = await callApi("highlight", { text });
    if (input.textContent !== text) return;
    const cursor = document.activeElement === input && jar.save();
    setChildren(
      input,
      tokens.map((token) => createElement(`span.token-${token.kind}`, {}, token.text)),
    );
    if (cursor) jar.restore(cursor);
  }

  function replaceRange(start, end, replacement) {
    const text = jar.toString();
    input.focus();
    jar.updateCode(text.slice(0, start) + replacement + text.slice(end));
    jar.restore({ start: start + replacement.length, end: start + replacement.length });
    jar.recordHistory();
    setChildren(completionList);
  }

  async function completeWord() {
    const [text, { end }] = [jar.toString(), jar.save()];
    const { words } = await callApi("complete", { before: text.slice(0, end) });
    if (!words?.choices.length || jar.toString() !== text) return;
    const insertWord = (word) => replaceRange(end - words.typed.length, end, word);
    const prefix = findCommonPrefix(words.choices);
    if (prefix.length >= words.typed.length) insertWord(prefix);
    const renderButton = (word) => createElement("button", { onclick: () => insertWord(word) }, word);
    if (words.choices.length > 1) {
      setChildren(completionList, words.choices.slice(0, MAX_COMPLETIONS).map(renderButton));
    }
  }

  // Registered before CodeJar's listener, which ignores handled events. Shift-Tab still moves the focus.
  input.addEventListener("keydown", (event) => {
    setChildren(completionList);
    const isRun = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (!isRun && (event.key !== "Tab" || event.shiftKey)) return;
    event.preventDefault();
    (isRun ? onRun : completeWord)();
  });
  // By default, the browser converts inserted lines to elements, which drops the newlines from the text.
  input.addEventListener("beforeinput", (event) => {
    if (!event.data?.includes("\n")) return;
    event.preventDefault();
    const { start, end } = jar.save();
    replaceRange(Math.min(start, end), Math.max(start, end), event.data);
  });
  // CodeJar highlights only on key events.
  input.addEventListener("input", (event) => event.isComposing || highlightSyntax());
  const jar = CodeJar(input, highlightSyntax, { tab: "  ", catchTab: false, addClosing: false });
  return { element: createElement("div", {}, input, completionList), getText: jar.toString, setText: jar.updateCode };
}

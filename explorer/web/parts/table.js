// Renders rows as a table. A click on a column header sorts by that column.

import { toRecords } from "../api.js";
import { createElement, setChildren } from "../dom.js";
import { renderValue } from "./details.js";
import { isSentence, renderSentence } from "./sentence.js";

function compareValues(a, b) {
  if (typeof a === "number" && typeof b === "number") return a - b;
  return String(a?.name ?? a).localeCompare(String(b?.name ?? b), "en", { numeric: true });
}

export function renderTable({ columns, rows }) {
  const rowRecords = toRecords({ columns, rows });
  const cellClasses = columns.map((_, index) => (rows.some((row) => typeof row[index] === "number") ? ".numeric" : ""));
  const renderCell = (record, column) =>
    column === "text" && isSentence(record) ? renderSentence(record) : renderValue(record[column]);
  const renderRow = (record) =>
    createElement(
      "tr",
      {},
      columns.map((column, index) => createElement(`td${cellClasses[index]}`, {}, renderCell(record, column))),
    );
  const body = createElement("tbody", {}, rowRecords.map(renderRow));

  function sortBy(column, header) {
    const descending = header.ariaSort !== "descending";
    headers.forEach((otherHeader) => (otherHeader.ariaSort = null));
    header.ariaSort = descending ? "descending" : "ascending";
    const compareNullsLast = (a, b) =>
      (a === null) - (b === null) || (descending ? compareValues(b, a) : compareValues(a, b));
    setChildren(body, rowRecords.sort((a, b) => compareNullsLast(a[column], b[column])).map(renderRow));
  }
  const headers = columns.map((column, index) =>
    createElement(
      `th${cellClasses[index]}`,
      {},
      createElement("button", { onclick: () => sortBy(column, headers[index]) }, column),
    ),
  );
  return createElement(
    "div.table",
    {},
    createElement("table", {}, createElement("thead", {}, createElement("tr", {}, headers)), body),
  );
}

// Client of the server's API. Values reach a statement only as parameters, and names only through `quoteIdentifier`.

import { decodeValue } from "./values.js";

const DEFAULT_ROW_LIMIT = 100_000;

/** The start time of each running job, by job id. */
export const runningJobs = new Map();

export async function callApi(action, payload, options = {}) {
  const request = { method: "POST", body: JSON.stringify({ action, ...payload }), ...options };
  const response = await fetch("api", request).catch(() => {
    throw new Error("Cannot connect to Surmise. Restart it with --ui, and open the new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  const body = await response.json();
  if (body.error) throw new Error(body.error);
  return body;
}

export const cancelJob = (job) => callApi("cancel", { job }, { keepalive: true });

/** Runs a script. Aborting `signal` cancels it, and its result is then never delivered. */
export async function runQuery(text, parameters = {}, { limit = DEFAULT_ROW_LIMIT, signal } = {}) {
  signal?.throwIfAborted();
  const job = crypto.randomUUID();
  const onAbort = () => cancelJob(job);
  runningJobs.set(job, performance.now());
  signal?.addEventListener("abort", onAbort);
  try {
    const result = await callApi("query", { job, text, parameters, limit });
    return { ...result, rows: result.rows.map(decodeValue) };
  } finally {
    runningJobs.delete(job);
    signal?.removeEventListener("abort", onAbort);
    signal?.throwIfAborted();
  }
}

/** Returns the rows of a result as objects, keyed by column name. */
export const toRecords = ({ columns, rows }) =>
  rows.map((row) => Object.fromEntries(columns.map((column, index) => [column, row[index]])));

export const fetchRecords = async (text, parameters, signal) => toRecords(await runQuery(text, parameters, { signal }));

/** Returns a function that aborts the signal that it returned last, and returns a new one. */
export function createSignalFactory() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** Returns `name` as a backtick-quoted identifier. */
export const quoteIdentifier = (name) => "`" + name.replaceAll("`", "``") + "`";

addEventListener("pagehide", () => [...runningJobs.keys()].forEach(cancelJob));

// Shows the progress of a long-running statement, with a button that cancels it.

import { callApi, cancelJob, runningJobs } from "../api.js";
import { createElement } from "../dom.js";

const DISPLAY_DELAY_MS = 400;
const POLL_INTERVAL_MS = 200;

export function createProgressIndicator() {
  const [text, bar] = [createElement("span"), createElement("progress")];
  const stopButton = createElement("button", { onclick: () => [...runningJobs.keys()].forEach(cancelJob) }, "Stop");
  const element = createElement("div.progress", { hidden: true }, text, bar, stopButton);

  setInterval(async () => {
    const [job] = [...runningJobs].find(([, startTime]) => performance.now() - startTime > DISPLAY_DELAY_MS) ?? [];
    element.hidden = !job;
    if (!job) return;
    const task = (await callApi("progress", { job })).tasks.at(-1);
    text.textContent = task?.name ?? "Running";
    if (task?.total) bar.value = task.done / task.total;
    else bar.removeAttribute("value");
  }, POLL_INTERVAL_MS);
  return element;
}
